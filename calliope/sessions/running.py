"""What a session needs to know of its runs, which are a tier above it."""

from typing import Protocol

from calliope.core.principal import Principal
from calliope.core.runs import Run


class SessionRuns(Protocol):
    def get(self, principal: Principal, run_id: str) -> Run: ...

    def check_free(self, principal: Principal, session_id: str) -> None: ...

    def make_way(self, principal: Principal, session_id: str, *, force: bool = False) -> None: ...
