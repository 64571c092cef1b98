"""Answers from the business's metrics: a model only names them, and the program writes their SQL."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pydantic import ValidationError
from sqlglot import exp

from calliope.agents.sql.extract import read_details
from calliope.agents.sql.skills import SqlSkills
from calliope.agents.sql.state import Brief, Draft
from calliope.core.errors import InvalidInput
from calliope.core.fences import fenced_blocks
from calliope.core.metrics import MetricQuery
from calliope.knowledge.asking.reader import QuestionReader
from calliope.sql.checks.doubt import Doubt
from calliope.sql.engines.base import Datasource
from calliope.sql.words import plain

FENCE = "metrics"
MOST_OFFERED = 4
NOT_FROM_METRICS = Doubt(
    "not_from_metrics",
    "None of your metrics gives this figure, so a small model worked it out in its own way. Check its query.",
)


def names_metrics(reply: str) -> bool:
    """Whether the last query of a reply is a request for metrics."""
    languages = [language for language, _ in fenced_blocks(reply) if language in (FENCE, "sql", "lookup")]
    return languages[-1:] == [FENCE]


@dataclass
class MetricWriter:
    skills: SqlSkills
    brief: Brief
    source: Datasource

    def __post_init__(self) -> None:
        self._retriever = self.skills.resources.retriever
        self._layer = self._retriever.metrics(self.source)

    def from_reply(self, reply: str) -> Draft:
        """Compiles the request that a capable model wrote. Raises `InvalidInput` with what is wrong with it."""
        body = [body for language, body in fenced_blocks(reply) if language == FENCE][-1]
        try:
            compiled = self._draft(MetricQuery.model_validate(json.loads(body)))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise InvalidInput("invalid_request", "; ".join(faults)) from None
        except ValueError as error:
            raise InvalidInput("invalid_request", f"It is not JSON: {error}") from None
        said = read_details(reply, self.brief["question"])
        assumptions = [*said["assumptions"], *compiled["assumptions"]]
        return {**said, **compiled, "question": said["question"], "assumptions": assumptions}

    def from_words(self) -> Draft | None:
        """For a small model: the program reads the question, and the model picks where words could mean two things."""
        if not self._layer.metrics or self._has_rules_in_words:
            return None
        with suppress(InvalidInput):
            if query := self._reader.read(self._in_english):
                return self._draft(query)
        return None

    def left_undefined(self, sql: str) -> list[str]:
        """The metrics that the question names, and that this query works out from something else."""
        return [name for name in self._named if not self._layer.is_followed_by(name, sql)]

    def passes_them_by(self, query: exp.Expr) -> bool:
        """Whether a model's own query adds something up, where the team has said how its figures are worked out."""
        return self.are_defined and bool(query.find(exp.AggFunc))

    def offer(self, name: str | None = None) -> str:
        """What to tell the user where there is no sound query, or none by this metric's definition."""
        names = [name] if name else list(self._layer.metrics)[:MOST_OFFERED]
        groups = self._reader.groups_for(names[0])[:MOST_OFFERED]
        such_as = f", or by {', '.join(groups)}" * bool(groups)
        failed = f"answer that by the definition of {plain(name)}" if name else "write a query that runs for that"
        return (
            f"I could not {failed}, so I give no figure. I can give {', '.join(map(plain, names))} "
            f"in total or for a period{such_as}. Could you ask it in such steps?"
        )

    @property
    def are_defined(self) -> bool:
        """Whether the team has trained metrics, and not only saved queries that give some."""
        return any(not each.read_from for each in self._layer.metrics.values())

    @property
    def definitions(self) -> list[str]:
        """Of the metrics that the question names."""
        return self._layer.definitions(self._named)

    @cached_property
    def _named(self) -> list[str]:
        """A mere count is left out, since it can be had in other ways."""
        named = self._reader.named_in(self._in_english) if self._layer.metrics else []
        return [name for name in named if not self._layer.is_a_count(name)]

    @property
    def _has_rules_in_words(self) -> bool:
        """Only a model can follow those, so it must write the query."""
        rules = self._retriever.habits(self.source.name).rules
        return bool(self.skills.instructions or self.brief.get("rules") or rules.in_words_alone)

    @cached_property
    def _in_english(self) -> str:
        question, vocabulary = self.brief["question"], self._retriever.vocabulary(self.source)
        index, without_values = self._retriever.values(self.source), question
        for value in index.mentioned_in(question):  # A customer's name is in no language.
            without_values = without_values.replace(value.words, "")
        return question if vocabulary.is_english(without_values) else self.skills.in_english(question)

    @cached_property
    def _reader(self) -> QuestionReader:
        source, retriever = self.source, self._retriever
        schema, index = retriever.schema(source), retriever.values(source)
        today, likeness = source.today(), retriever.likeness
        return QuestionReader(self._layer, schema, index, today, source.dialect, likeness, self._pick)

    def _pick(self, words: str, options: Mapping[str, str]) -> str | None:
        return self.skills.pick(self._in_english, words, options)

    def _draft(self, query: MetricQuery) -> Draft:
        compiled = self._layer.compile(query, self.source.today())
        return Draft(
            sql=compiled.sql,
            question=self.brief["question"],
            assumptions=compiled.definitions,
            metric_ids=compiled.item_ids,
            metric_request=query.model_dump(),
        )
