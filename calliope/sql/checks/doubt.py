from dataclasses import dataclass


@dataclass(frozen=True)
class Doubt:
    code: str
    message: str  # for the reader
    advice: str | None = None  # for the model, where a second try could do better
