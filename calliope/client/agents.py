"""Named agents, and the tools that they can use."""

from collections.abc import Sequence
from typing import Any

from calliope.client.runs import as_response_format
from calliope.client.transport import Transport, route
from calliope.core.agents import AgentInfo, ToolInfo


class AgentCalls:
    _transport: Transport

    def save_agent(
        self, name: str, description: str, system_prompt: str = "", *, tools: Sequence[str] = (), **options: Any
    ) -> AgentInfo:
        """Stores it on the server, in place of any of yours that has its name. `options` are those of docs/api.md."""
        if isinstance(tools, str) or not all(isinstance(each, str) for each in tools):
            raise TypeError("tools is a list of names. A function must be registered in the server's config.py.")
        fields = {"name": name, "description": description, "system_prompt": system_prompt, "tools": tools}
        options["response_format"] = as_response_format(options.get("response_format"))
        # Not `post`, which would leave out `n_latest_messages=None`.
        return AgentInfo(**self._transport.send("POST", "/agents", **fields, **options))

    def agents(self) -> list[AgentInfo]:
        return [AgentInfo(**each) for each in self._transport.every("/agents", "agents")]

    def get_agent(self, name: str) -> AgentInfo:
        return AgentInfo(**self._transport.get(route("agents", name)))

    def delete_agent(self, name: str) -> None:
        self._transport.call("DELETE", route("agents", name))

    def tools(self) -> list[ToolInfo]:
        return [ToolInfo(**each) for each in self._transport.every("/tools", "tools")]

    def clear_cache(self) -> None:
        """Forgets the replies that your cached steps have kept."""
        self._transport.call("DELETE", "/steps/cache")
