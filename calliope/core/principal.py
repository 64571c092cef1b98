from dataclasses import dataclass


@dataclass(frozen=True)
class Principal:
    """Who is asking. Every stored record has the `user` of the principal that made it."""

    user: str
    admin: bool = False
    # The names that this user may use; None for all.
    datasources: frozenset[str] | None = None
    folders: frozenset[str] | None = None

    def may_use(self, datasource: str | None) -> bool:
        """None is what belongs to no one datasource."""
        return datasource is None or self.datasources is None or datasource in self.datasources


LOCAL_USER = Principal("local", admin=True)
