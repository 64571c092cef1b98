"""What the gateway needs from a provider."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from langchain_core.messages import AIMessageChunk, BaseMessage

from calliope.core.settings import Settings
from calliope.models.tokens import LOCAL_PROMPT_TOKENS, THINKING_TOKENS, Window

Schema = dict[str, Any]
Tool = dict[str, Any]  # in OpenAI's form

# Asking a hosted model whether it is back would cost money, so health tells of its last failure for this long.
OUTAGE_SECONDS = 60


@dataclass(frozen=True)
class Status:
    state: Literal["ready", "loading", "error"]
    message: str = ""


@dataclass(frozen=True)
class Call:
    messages: Sequence[BaseMessage]
    stop: Sequence[str] = ()
    max_tokens: int | None = None
    prefill: str = ""
    choices: Sequence[str] = ()
    temperature: float | None = None
    json_schema: Schema | None = None
    tools: Sequence[Tool] = ()
    tool_choice: str = "none"  # or "auto", "required" or a tool's name

    @property
    def stop_without_prefill(self) -> list[str] | None:
        """A model that has to write the opening fence itself must not be stopped by it."""
        return [stop for stop in self.stop if stop not in self.prefill] or None


class Backend(ABC):
    """One model at one provider. Only `prefetch`, `diagnose` and `close` may block."""

    default_prompt_tokens: ClassVar[int] = LOCAL_PROMPT_TOKENS
    # Where every reply ends with a reason, one that has none was broken off.
    reports_finish = True

    def __init__(self, settings: Settings, provider: str, name: str) -> None:
        self.settings = settings
        self.provider = provider
        self.name = name
        self.status = Status("loading", "Starting.")
        self._outage: tuple[float, str] | None = None
        self.context_limit: int | None = None
        # What the model can do by itself. These hold once `connect` has returned.
        self.takes_images = self.calls_tools = self.forces_tools = False
        # Most servers do not say whether their model thinks. That shows when a reply is lost to it.
        self.known_to_think = self.caught_thinking = False

    @property
    def label(self) -> str:
        return f"{self.provider} model {self.name!r}" if self.name else f"{self.provider} model"

    @property
    def window(self) -> Window:
        return Window.fit(self.settings.context_tokens or self.default_prompt_tokens, self.context_limit)

    @property
    def health(self) -> Status:
        until, message = self._outage or (0, "")
        return Status("error", message) if self.status.state == "ready" and time.monotonic() < until else self.status

    def note_outage(self, message: str | None) -> None:
        """None says that a call has worked."""
        self._outage = (time.monotonic() + OUTAGE_SECONDS, message) if message else None

    def temperature_for(self, call: Call) -> float:
        return self.settings.temperature if call.temperature is None else call.temperature

    def reply_limit(self, call: Call) -> int:
        """The most tokens that the model may write, its thought included."""
        return (call.max_tokens or self.window.reply) + (THINKING_TOKENS if self.known_to_think else 0)

    async def connect(self) -> None:  # noqa: B027
        """Comes before each `stream`, and tries again whatever failed in `start`."""

    @abstractmethod
    def start(self) -> None:
        """Begins whatever takes `status` out of "loading"."""

    @abstractmethod
    def stream(self, call: Call) -> AsyncIterator[AIMessageChunk]:
        """The whole reply, from the prefill on if the model continued it. Cancelling the task stops the work."""

    @abstractmethod
    def diagnose(self) -> tuple[bool, str]:
        """Whether a call would work, and if not how to mend it. Loads and downloads nothing."""

    def prefetch(self) -> None:  # noqa: B027
        """Fetches whatever a start without a network needs."""

    def close(self) -> None:  # noqa: B027
        """Releases processes, threads and connections."""
