"""Says when the data cannot answer, on behalf of a small model, which would write a query for anything."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.core.text import listed
from calliope.knowledge.retrieval import Retriever
from calliope.sql.engines.base import Datasource
from calliope.sql.guard import check_query
from calliope.sql.profiles.typed import Word, key_of
from calliope.sql.scopes import cte_of
from calliope.sql.words import plain, readable

# Where there is no query, and where one runs.
FEWEST_UNKNOWN, FEWEST_BESIDE_A_QUERY = 2, 3
MOST_TABLES, MOST_COLUMNS = 4, 8


@dataclass
class Decliner:
    retriever: Retriever
    source: Datasource
    question: str
    told: str = ""  # what else the user has said, which may explain a word

    def about_something_else(self, found: Collection[str] | None = None) -> str | None:
        """The reason, if most of the question's words are unknown. `found` has the values of a query that runs."""
        known, unknown = self._sorted(found or ())
        fewest = FEWEST_UNKNOWN if found is None else FEWEST_BESIDE_A_QUERY

        def outnumber(strange: Sequence[Word]) -> bool:
            count = len({word.key for word in strange})
            return count >= fewest and 2 * count > len({word.key for word in (*known, *unknown)})

        # The embedder is asked only where it could change the outcome.
        return self._nothing_about(left) if outnumber(unknown) and outnumber(left := self._unlike(unknown)) else None

    def made_up(self, sql: str) -> str | None:
        """The reason, if a query names a table or a column after a word of the question that the data lacks."""
        schema, names = self.retriever.schema(self.source), list[str]()
        with suppress(InvalidInput):
            tree = check_query(sql, self.source.dialect).tree
            aliases = {each.alias for each in tree.find_all(exp.Alias)}
            names = [each.name for each in tree.find_all(exp.Table) if not (cte_of(each) or schema.table_of(each))]
            names += [c.name for c in tree.find_all(exp.Column) if c.name not in aliases and not schema.owners(c)]
        invented = set(key_of(readable(" ".join(names))))
        lacking = self._unlike([word for word in self._sorted()[1] if word.key in invented])
        return self._nothing_about(lacking) if lacking else None

    def anything_lacking(self, besides: Collection[str] = ()) -> str | None:
        """The likely reason why there is no sound query. It is too weak a sign to overrule one."""
        index, ranked = self.retriever.values(self.source), self.retriever.rank(self.question, self.source.name)
        for _, name in ranked.tables[:1]:
            if name in index.profiles and index.profiles[name].rows == 0:
                return f"the table that is nearest to the question, {name}, is empty"
        return self._nothing_about(unknown) if (unknown := self._unlike(self._sorted(besides)[1])) else None

    def reply(self, reason: str) -> str:
        return f"I cannot answer that from {self.source.name}: {reason.rstrip('.')}. {self._instead()}".strip()

    def _instead(self) -> str:
        """What the datasource does hold, nearest to the question first."""
        schema = self.retriever.schema(self.source)
        names = [name for _, name in self.retriever.rank(self.question, self.source.name).tables] or list(schema.tables)
        tables = [schema.tables[name] for name in names[:MOST_TABLES] if name in schema.tables]
        if not tables:
            return ""
        columns = listed([each.name for each in tables[0].columns], MOST_COLUMNS)
        nearest = [f"{tables[0].name} ({columns})", *(table.name for table in tables[1:])]
        metrics = listed(list(map(plain, self.retriever.metrics(self.source).metrics)), MOST_COLUMNS)
        return f"Its nearest tables are {', '.join(nearest)}." + f" Its metrics are {metrics}." * bool(metrics)

    def _nothing_about(self, unknown: Sequence[Word]) -> str:
        phrases: list[list[int]] = []
        for word in unknown:
            if phrases and not self.question[phrases[-1][1] : word.start].strip(" -"):
                phrases[-1][1] = word.end
            else:
                phrases.append([word.start, word.end])
        said = " or ".join(dict.fromkeys(f'"{self.question[start:end]}"' for start, end in phrases))
        return f"none of its tables, values or notes speaks of {said}"

    def _sorted(self, explained: Collection[str] = ()) -> tuple[list[Word], list[Word]]:
        vocabulary, index = self.retriever.vocabulary(self.source), self.retriever.values(self.source)
        values = [each.words for each in index.mentioned_in(self.question)]
        told = [self.told, self.source.name, self.source.description or "", *values, *explained]
        return vocabulary.sort(self.question, told) if vocabulary.is_english(self.question) else ([], [])

    def _unlike(self, unknown: Sequence[Word]) -> list[Word]:
        vocabulary = self.retriever.vocabulary(self.source)
        return [word for word in unknown if not vocabulary.has_a_word_like(word, self.retriever.likeness)]
