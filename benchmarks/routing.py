"""How often the router picks the right agent, in sessions that have both a datasource and an uploaded file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from tqdm import tqdm

from benchmarks.common import append_line, arguments, read_lines, server, share, sqlite_datasources
from calliope.compose import Registry

QUESTIONS = 50


def with_idle_agents(registry: Registry) -> None:
    """The router sees the real names and descriptions, but no time goes on answering."""

    def idle(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage("")]}

    graph = StateGraph(MessagesState).add_node(idle).add_edge(START, "idle").compile()
    for name, agent in registry.agents.items():
        registry.agents[name] = replace(agent, graph=graph)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("results", type=Path, help="resumed, if it is there")
    parser.add_argument("--skip", type=int, default=0, help="start further on, to tune on other questions")
    parser.add_argument("--count", type=int, default=QUESTIONS)
    parser.add_argument("--sql-questions", default="spider-100.jsonl")
    given = parser.parse_args()
    sql, files = (
        read_lines(given.data / "questions" / name)[given.skip :][: given.count]
        for name in (given.sql_questions, "dabench.jsonl")
    )
    done = {each["id"] for each in read_lines(given.results)}
    with server(sqlite_datasources(given.data / "databases"), with_idle_agents) as client:
        # The nth question of each set is asked with the nth datasource and the nth file.
        for about_database, about_file in tqdm(list(zip(sql, files, strict=True))):
            for case, wanted in ((about_database, "sql"), (about_file, "codeact")):
                if case["id"] not in done:
                    client.upload(given.data / "tables" / about_file["file"])
                    agent = client.chat(case["question"], datasource=about_database["datasource"], check=False).agent
                    client.delete_session()
                    append_line(given.results, {"id": case["id"], "wanted": wanted, "agent": agent})
    for wanted in ("sql", "codeact"):
        chosen = [each["agent"] for each in read_lines(given.results) if each["wanted"] == wanted]
        print(f"{wanted}: {share(chosen.count(wanted), len(chosen))}")


if __name__ == "__main__":
    main()
