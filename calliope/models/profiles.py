"""How the agents treat a model: a small one is led step by step, and a capable one is given room."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    name: str
    # Its queries and cells are begun for it and stopped at the fence, after worked examples.
    guided: bool
    # How many queries it may run to look at the data before it gives the final one.
    lookups: int


SMALL = Profile("small", guided=True, lookups=0)
CAPABLE = Profile("capable", guided=False, lookups=4)
PROFILES = {profile.name: profile for profile in (SMALL, CAPABLE)}
