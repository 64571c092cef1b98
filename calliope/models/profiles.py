"""How the agents treat a model: a small one is led step by step, and a capable one is given room."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    name: str
    # Its queries and cells are begun for it and stopped at the fence, after worked examples.
    guided: bool
    # How many queries it may run to look at the data before it gives the final one.
    lookups: int
    # How many cells it may try in one run, unless CODE_MAX_CELLS says.
    cells: int
    # The longest reply of a call that names no `max_tokens`.
    reply_tokens: int
    # The longest prompt, whatever the model could hold: memory bounds a local one, and cost a hosted one.
    local_prompt_tokens: int
    hosted_prompt_tokens: int


SMALL = Profile(
    "small", guided=True, lookups=0, cells=8, reply_tokens=2048, local_prompt_tokens=6144, hosted_prompt_tokens=32_768
)
CAPABLE = Profile(
    "capable",
    guided=False,
    lookups=4,
    cells=24,
    reply_tokens=8192,
    local_prompt_tokens=24_576,
    hosted_prompt_tokens=120_000,
)
PROFILES = {profile.name: profile for profile in (SMALL, CAPABLE)}
