"""A stored agent calls a tool of the deployer's, and answers in JSON, on the model that the environment names."""

import time
from typing import Literal

from benchmarks.common import server
from calliope.compose import Registry

STOCK = {"north": 417, "south": 86, "west": 1290}
COUNT = {"type": "object", "properties": {"units": {"type": "integer"}}, "required": ["units"]}
QUESTIONS = {
    "How many units are in the north warehouse?": 417,
    "What is left down south?": 86,
    "Give me the stock of the west warehouse.": 1290,
}


def stock_level(warehouse: Literal["north", "south", "west"]) -> int:
    """The number of units in a warehouse."""
    return STOCK[warehouse]


def register(registry: Registry) -> None:
    registry.add_tool(stock_level)


def main() -> None:
    with server([], register, embedding_provider="none", code_prestart=False) as client:
        client.save_agent("keeper", "knows the stock", "Look the stock up with your tool.", tools=["stock_level"])
        for question, units in QUESTIONS.items():
            client.new_session()
            started = time.perf_counter()
            run = client.chat(question, agent="keeper", response_format=COUNT, check=False)
            verdict = "right" if run.output == {"units": units} else f"wrong ({run.error or run.output})"
            names = ", ".join(step.name for step in run.steps)
            print(f"{verdict}: {run.usage.model_calls} calls, {time.perf_counter() - started:.0f} s: {names}")


if __name__ == "__main__":
    main()
