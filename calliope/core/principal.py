from dataclasses import dataclass


@dataclass(frozen=True)
class Principal:
    """Who is asking. Every stored record has the `user` of the principal that made it."""

    user: str


LOCAL_USER = Principal("local")
