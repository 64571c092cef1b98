"""API keys, and what each user may reach."""

from collections.abc import Collection, Sequence

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from calliope.core.principal import Principal

SHORTEST_KEY = 16


class ApiKey(BaseModel):
    # A misspelt list would grant everything.
    model_config = ConfigDict(extra="forbid")

    user: str = Field(min_length=1, max_length=200)
    key: SecretStr
    admin: bool = False
    datasources: frozenset[str] | None = None
    folders: frozenset[str] | None = None

    @property
    def principal(self) -> Principal:
        return Principal(self.user, self.admin, self.datasources, self.folders)

    @field_validator("key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr) -> SecretStr:
        text = key.get_secret_value()
        if len(text) < SHORTEST_KEY or not (text.isascii() and text.isprintable()) or " " in text:
            raise ValueError(
                f"a key needs {SHORTEST_KEY} or more ASCII characters, and no space. Try `openssl rand -hex 24`"
            )
        return key


def check_keys(keys: Sequence[ApiKey], datasources: Collection[str], folders: Collection[str]) -> None:
    if len({each.key.get_secret_value() for each in keys}) < len(keys):
        raise ValueError("two entries have the same key")
    rights: dict[str, Principal] = {}
    for each in keys:
        # A run knows its user, and not which of their keys began it.
        if rights.setdefault(each.user, each.principal) != each.principal:
            raise ValueError(f"the keys of {each.user!r} differ in their rights. Give each set of rights its own user")
        for kind, named, known in (("datasource", each.datasources, datasources), ("folder", each.folders, folders)):
            if unknown := sorted(set(named or ()) - set(known)):
                raise ValueError(f"{each.user!r} is granted the {kind} {unknown[0]!r}, and there is none of that name")
