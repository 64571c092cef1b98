"""One entry of MCP_SERVERS_JSON."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

# Shorter values, such as DEBUG=1, are no keys, and masking them would garble every message.
SHORTEST_SECRET = 8
_PASSWORD_IN_URL = re.compile(r"://[^/@:]*:([^/@]+)@")


class McpServerSettings(BaseModel):
    # A misspelt `tools` would offer them all, so no option is ignored.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    command: str | None = Field(None, min_length=1)
    args: list[SecretStr] = []
    env: dict[str, SecretStr] = {}
    cwd: Path | None = None
    url: SecretStr | None = None
    headers: dict[str, SecretStr] = {}
    approval: bool = True
    tools: list[str] | None = None

    def masked(self, text: str) -> str:
        """For whatever the server or its SDK says, since either may quote what it was given."""
        url = self.url.get_secret_value() if self.url else ""
        parts = urlsplit(url)
        headers = [value.get_secret_value() for value in self.headers.values()]
        whole = [url, *headers, *(value.get_secret_value() for value in (*self.env.values(), *self.args))]
        pieces = [word for value in headers for word in value.split()]
        pieces += [*parts.path.split("/"), *(pair.partition("=")[2] for pair in parts.query.split("&"))]
        secrets = {each for each in (*whole, *pieces, *map(unquote, pieces)) if len(each) >= SHORTEST_SECRET}
        secrets |= {password for each in whole for password in _PASSWORD_IN_URL.findall(each)}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if self.url is None:
            if self.headers:
                raise ValueError("headers go with url, not with command")
        elif self.args or self.env or self.cwd:
            raise ValueError("args, env and cwd go with command, not with url")
        elif not _is_http(self.url.get_secret_value()):
            raise ValueError("url must look like https://host/path")
        return self


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # Its text quotes the URL.
        return False
