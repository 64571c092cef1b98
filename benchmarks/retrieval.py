"""With no chat model: how often the right datasource, and every needed table, is found among all of `wide/`."""

import zlib
from collections import Counter

import httpx
import sqlglot
from sqlglot import exp
from tqdm import tqdm

from benchmarks.common import arguments, read_lines, server, share, sqlite_datasources


def was_tuned_on(datasource: str) -> bool:
    return zlib.crc32(datasource.encode()) % 3 == 0


def main() -> None:
    wide = arguments(__doc__).parse_args().data / "wide"
    counts: Counter[tuple[str, bool]] = Counter()
    with server(sqlite_datasources(wide / "databases")) as client, httpx.Client(trust_env=False) as http:
        for case in tqdm(read_lines(wide / "questions.jsonl")):
            found = http.post(f"{client.url}/api/rag/search", json={"question": case["question"]}).json()
            needed = {table.name.lower() for table in sqlglot.parse_one(case["sql"], "sqlite").find_all(exp.Table)}
            best = {each["table"].lower() for each in found["best_tables"] if each["datasource"] == case["datasource"]}
            for held_out in {False, not was_tuned_on(case["datasource"])}:
                counts["questions", held_out] += 1
                counts["right datasource", held_out] += found["datasource"] == case["datasource"]
                counts["every table in the first ten", held_out] += needed <= best
    for measure in ("right datasource", "every table in the first ten"):
        overall, untuned = (share(counts[measure, part], counts["questions", part]) for part in (False, True))
        print(f"{measure}: {overall}; on the databases that were not tuned on, {untuned}")


if __name__ == "__main__":
    main()
