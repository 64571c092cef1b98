"""Many users at once, a long session, and memory over many requests. The server is a process of its own."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from calliope.core.address import recorded_address

MODEL_SECONDS = 2
USERS = 32
MEASURED_SECONDS = 30
TURNS = 1000
REQUESTS = 5000
CONFIG = """
import time
from langchain_core.language_models import SimpleChatModel


class Waits(SimpleChatModel):
    @property
    def _llm_type(self):
        return "waits"

    def _call(self, messages, *args, **kwargs):
        time.sleep({seconds})
        return "SELECT name FROM categories"


def register(registry):
    registry.add_provider("waits", lambda name: Waits())
"""


@contextmanager
def server(model_seconds: float) -> Iterator[tuple[httpx.Client, psutil.Process, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        data, config = Path(folder, "data"), Path(folder, "config.py")
        config.write_text(CONFIG.format(seconds=model_seconds))
        settings = {
            "DATA_DIR": str(data),
            "CALLIOPE_CONFIG": str(config),
            "LLM_PROVIDER": "waits",
            "MODEL_PROFILE": "small",
            "PORT": "0",
        }
        with subprocess.Popen([sys.executable, "-m", "calliope", "serve"], env=os.environ | settings) as process:
            try:
                while not (url := recorded_address(data)):
                    assert process.poll() is None, "the server did not start"
                    time.sleep(0.2)
                limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
                with httpx.Client(base_url=f"{url}/api", timeout=300, limits=limits, trust_env=False) as http:
                    while http.get("/health").json()["indexing"]:
                        time.sleep(0.2)
                    ask(http)
                    yield http, psutil.Process(process.pid), data
            finally:
                process.terminate()


def ask(http: httpx.Client, **options: str) -> dict[str, str]:
    run = http.post("/sql/ask", json={"question": "Which categories are there?", **options}).raise_for_status().json()
    assert run["status"] == "completed", run
    return dict(run)


def crowd(http: httpx.Client, users: int) -> None:
    """Each user asks again as soon as it has its answer, or once a 429's Retry-After has passed."""
    outcomes: list[str] = []
    started = time.monotonic()

    def user(_: int) -> None:
        while time.monotonic() < started + MEASURED_SECONDS:
            try:
                ask(http)
                outcomes.append("answered")
            except httpx.HTTPStatusError as refusal:
                outcomes.append(str(refusal.response.status_code))
                time.sleep(int(refusal.response.headers.get("Retry-After", 0)))
            except (httpx.TransportError, AssertionError) as error:
                outcomes.append(type(error).__name__)

    with ThreadPoolExecutor(users) as threads:
        everyone, health = [threads.submit(user, number) for number in range(users)], []
        while not all(each.done() for each in everyone):
            health.append(http.get("/health").raise_for_status().elapsed.total_seconds())
            time.sleep(0.5)
    rate = outcomes.count("answered") / (time.monotonic() - started)
    print(f"{users} users: {dict(Counter(outcomes))}; {rate:.1f} answers a second", end="; ")
    print(f"{rate / (users / MODEL_SECONDS):.0%} of the ideal; health took {max(health):.2f} s at most")


def concurrent_users() -> None:
    with server(MODEL_SECONDS) as (http, _, _):
        crowd(http, USERS)
        crowd(http, 10 * USERS)


def long_session() -> None:
    with server(0) as (http, _, data):
        session, seconds, stored = http.post("/sessions", json={}).json()["session_id"], [], {}
        for turn in range(1, TURNS + 6):
            started = time.perf_counter()
            ask(http, session_id=session)
            seconds.append(time.perf_counter() - started)
            if turn % (TURNS // 4) == 0:
                stored[turn] = sum(file.stat().st_size for file in data.rglob("*") if file.is_file())
    early, late = (statistics.median(seconds[turn - 6 : turn + 5]) for turn in (10, TURNS))
    print(f"Turn 10: {early * 1000:.0f} ms; turn {TURNS}: {late * 1000:.0f} ms; ratio {late / early:.2f}")
    growth = [(stored[after] - stored[before]) / (after - before) for before, after in itertools.pairwise(stored)]
    print("Stored for each turn, in the last three quarters:", ", ".join(f"{size / 1000:.1f} kB" for size in growth))


def memory() -> None:
    """Rounds of five requests: a new question, a new query, and three reads."""
    with server(0) as (http, process, _):
        resident = []
        for number in range(1, REQUESTS // 5 + 1):
            run = ask(http, question=f"Which categories are there? Round {number}")
            http.post("/sql/run_sql", json={"sql": f"SELECT *, {number} FROM products"}).raise_for_status()
            for path in (f"/runs/{run['run_id']}/events", f"/sessions/{run['session_id']}/messages", "/health"):
                http.get(path).raise_for_status()
            if number % 200 == 0:
                resident.append(process.memory_info().rss / 2**20)
    print("Resident after each 1,000 requests:", ", ".join(f"{size:.0f} MB" for size in resident))


def main() -> None:
    parts = {"users": concurrent_users, "session": long_session, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name, part in parts.items():
        if only in (name, None):
            part()


if __name__ == "__main__":
    main()
