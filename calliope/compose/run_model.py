from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langgraph.runtime import get_runtime

from calliope.core.settings import Role
from calliope.models.gateway import ModelGateway
from calliope.runs.context import Context


class RunModel(BaseChatModel):
    """The model of whichever run calls it, for a graph that wants one when it is built, as `create_agent` does."""

    role: Role = "codeact"

    @property
    def _llm_type(self) -> str:
        return "calliope-run"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Any:
        return ModelGateway.bind_tools(self, tools, **options)  # type: ignore[arg-type]

    def _generate_with_cache(self, *arguments: Any, **options: Any) -> ChatResult:
        """Hands `invoke` to the run's model, which holds a cached step's cache."""
        return get_runtime(Context).context.model(self.role)._generate_with_cache(*arguments, **options)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **options))

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        return get_runtime(Context).context.model(self.role)._stream(messages, stop, **options)
