"""Replicas and workers as real processes, on real PostgreSQL, Redis and Chroma."""

import subprocess
import sys
import uuid
from pathlib import Path

import psutil

from tests.daemons import answers, free_port
from tests.harness import Api, environment_with
from tests.support import wait_for


class FileGate:
    """A question at which the model waits, in whichever process it is."""

    def __init__(self, folder, reply):
        self._file = folder / uuid.uuid4().hex
        self.question = f"[{self._file.name}|{reply}|]"

    def reached(self, times=1):
        """The id of the process that did."""
        log = self._file.with_suffix(".reached")
        return int(wait_for(lambda: log.exists() and log.read_text().split()[times - 1 :])[0])

    def open(self):
        self._file.with_suffix(".open").touch()


class Cluster:
    def __init__(self, folder, database, chroma, redis, **settings):
        self.folder, self.database, self.chroma, self.redis = folder, database, chroma, redis
        self.processes, self.workers, self.replicas = {}, set(), []
        self._settings = {
            "CALLIOPE_CONFIG": Path(__file__).with_name("deployment.py"),
            "GATES": folder,
            "DATA_DIR": folder / "data",
            "LLM_PROVIDER": "ordered",
            "MODEL_PROFILE": "small",
            "CODE_APPROVAL": "never",
            "SEARXNG_URL": "http://127.0.0.1:9",
            "SESSION_STORE": "postgres",
            "SESSION_DATABASE_URL": database.owner_url,
            "CHROMA_URL": chroma.url,
            "BROKER_URL": redis.url,
        } | settings

    def start(self, command, **settings):
        environment = environment_with(self._settings | settings)
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "calliope", command], env=environment, stdout=log, stderr=log
            )
        self.processes[process.pid] = process
        return process

    def add_replica(self):
        api = Api(f"http://127.0.0.1:{(port := free_port())}")
        api.http.timeout = 90
        api.process = self.start("serve", PORT=port)
        self.replicas.append(api)

    def fill(self, replicas=2, workers=2):
        """Starts what is missing, all at the same moment."""
        self.replicas = [api for api in self.replicas if api.process.poll() is None]
        self.workers = {pid for pid in self.workers if self.processes[pid].poll() is None}
        for _ in range(replicas - len(self.replicas)):
            self.add_replica()
        self.workers |= {self.start("worker").pid for _ in range(workers - len(self.workers))}

        def is_whole():
            pids = [*self.workers, *(api.process.pid for api in self.replicas)]
            assert all(self.processes[pid].poll() is None for pid in pids), self.log
            return all(answers(f"{api.url}/api/health") for api in self.replicas) and self.taking_runs() == workers

        wait_for(is_whole, seconds=150)
        return self.replicas

    def taking_runs(self):
        query = "SELECT COUNT(*) FROM calliope.nodes WHERE takes_runs AND lease_until > extract(epoch FROM now())"
        return self.database.run(query)[0][0]

    def gate(self, reply):
        return FileGate(self.folder, reply)

    def kill(self, pid):
        self.processes[pid].kill()
        self.processes[pid].wait()

    def with_kernel(self, session_id):
        """The workers that have a kernel for the session."""

        def is_its_kernel(process):
            try:
                return session_id in " ".join(process.cmdline())
            except psutil.NoSuchProcess:
                return False

        def has(pid):
            return any(map(is_its_kernel, psutil.Process(pid).children()))

        return [pid for pid in self.workers if self.processes[pid].poll() is None and has(pid)]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def close(self):
        for pid in self.processes:
            self.kill(pid)
