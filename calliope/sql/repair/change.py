from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    kind: str  # the step is named repair_<kind>
    message: str
    warning: str | None = None  # its code, where the change could alter the meaning
    told: str = ""  # a sentence for the user's assumptions, where the change is settled but bears on the meaning


@dataclass(frozen=True)
class Repair:
    change: Change
    sql: str  # after it
