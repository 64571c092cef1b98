"""smolagents' CodeAgent on the same model. It runs in an environment of its own."""

import argparse
import json
import os
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

# LiteLLM would else fetch its price list, and ask about the model at Ollama's default address.
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OLLAMA_API_BASE": os.environ["OLLAMA_BASE_URL"]}
os.environ["MPLBACKEND"] = "Agg"

import pandas as pd
from smolagents import CodeAgent, LiteLLMModel

# Calliope's own figures.
CONTEXT_TOKENS = 8192
REPLY_TOKENS = 1500
LIBRARIES = ("pandas", "numpy", "scipy", "sklearn", "statsmodels", "matplotlib")


def solve(task: dict[str, Any], tables: Path, cells: int) -> dict[str, Any]:
    """As in Calliope, the table is already a variable, and the model is told its columns and the same format."""
    model = LiteLLMModel(
        f"ollama_chat/{os.environ['OLLAMA_MODEL']}",
        api_base=os.environ["OLLAMA_BASE_URL"],
        temperature=0,
        num_ctx=CONTEXT_TOKENS,
        max_tokens=REPLY_TOKENS,
        timeout=1800,
    )
    agent = CodeAgent([], model, additional_authorized_imports=[f"{name}.*" for name in LIBRARIES], max_steps=cells)
    frame, started = pd.read_csv(tables / task["file"]), time.perf_counter()
    blanks = " ".join(f"@{name}[...]" for name, _ in task["answers"])
    request = (
        f"{task['question']}\n{task['constraints']}\nGive the answer in this format: {task['format']}\n"
        f"Keep the square brackets, and write each value inside them: {blanks}\n"
        f"The data is in the pandas DataFrame `df`, which has the columns {list(frame.columns)}."
    )
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        result = agent.run(request, additional_args={"df": frame}, return_full_result=True)
    usage = agent.monitor.get_total_token_counts()
    return {
        "id": task["id"],
        "reply": str(result.output),
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "seconds": time.perf_counter() - started,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder of the tasks' files")
    parser.add_argument("tasks", type=Path)
    parser.add_argument("results", type=Path, help="resumed, if it is there")
    parser.add_argument("--cells", type=int, default=4)
    given = parser.parse_args()
    given.results.touch()
    done = {json.loads(line)["id"] for line in given.results.read_text().splitlines()}
    for task in map(json.loads, given.tasks.read_text().splitlines()):
        if task["id"] not in done:
            solved = solve(task, given.tables, given.cells)
            with given.results.open("a") as file:
                print(json.dumps(solved), file=file)


if __name__ == "__main__":
    main()
