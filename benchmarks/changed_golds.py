"""Lists the gold queries on SQLite that the checks change or warn of, with no model: the safe reading always stands."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from benchmarks.common import arguments, read_lines, share
from calliope.core.cancel import CancelToken
from calliope.core.errors import InvalidInput
from calliope.core.principal import Principal
from calliope.core.settings import DatasourceSettings
from calliope.sql.catalog import Datasources
from calliope.sql.checker import Checked, Checker
from calliope.sql.checks import CHECKS
from calliope.sql.checks.question import QUESTION_CHECKS
from calliope.sql.query import QueryTool
from calliope.sql.scopes import Schema
from calliope.sql.values import ValueIndex

SETS = {
    "questions/spider.jsonl": "databases",
    "questions/bird.jsonl": "databases",
    "wide/questions.jsonl": "wide/databases",
}


def checked_golds(data: Path, every: int) -> Iterator[tuple[dict[str, Any], Checked]]:
    by_file: dict[Path, dict[str, dict[str, Any]]] = {}
    for name, folder in SETS.items():
        for case in read_lines(data / name):
            by_file.setdefault(data / folder / f"{case['datasource']}.sqlite", {}).setdefault(case["sql"], case)
    queries = QueryTool(lambda _: [], cast(Any, None))
    for path, cases in list(by_file.items())[::every]:
        source = Datasources([DatasourceSettings(name="gold", url=f"sqlite:///{path.resolve()}")], 30).get("gold")
        known = Schema(source.tables()), ValueIndex(source, source.tables(), lambda: False)
        for case in cases.values():
            with suppress(InvalidInput):
                checker = Checker(queries, Principal("benchmark"), source, *known, CancelToken())
                yield (
                    case,
                    checker.check(
                        case["sql"], case["question"], told=case.get("hint") or "", checks=[*QUESTION_CHECKS, *CHECKS]
                    ),
                )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("codes", nargs="*", help="the doubts to list; all are counted")
    parser.add_argument("--every", type=int, default=1, help="take only every nth database")
    given = parser.parse_args()
    counts: Counter[str] = Counter()
    for case, checked in checked_golds(given.data, given.every):
        settled = checked.settled
        found = {
            "changed": settled.changes,
            "asked" if settled.ask else "warned": [each for each in settled.open if not each.is_slight],
            "tried again": [each for each in settled.open if each.is_slight],
        }
        counts.update(["all", *(what for what, doubts in found.items() if doubts)])
        counts.update({f"{what}: {doubt.code}" for what, doubts in found.items() for doubt in doubts})
        for what, doubt in ((what, doubt) for what, doubts in found.items() for doubt in doubts):
            if doubt.code in given.codes:
                print(f"{what} {doubt.code} in {case['datasource']}: {case['question']}\n    {case['sql']}")
                print(f"    {doubt.change or doubt.risk}")
    total = counts.pop("all")
    for what, count in sorted(counts.items()):
        print(f"{what}: {share(count, total)}")


if __name__ == "__main__":
    main()
