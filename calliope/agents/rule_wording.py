"""Words the rule that a correction teaches."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from calliope.agents.briefing import briefed, describe_database, retrieve
from calliope.agents.choosing import choose
from calliope.core.errors import CalliopeError
from calliope.knowledge.changes import IncomingItem
from calliope.knowledge.rules.difference import Difference, difference
from calliope.knowledge.rules.proposing import rule_item
from calliope.models.gateway import ModelGateway
from calliope.models.prompts import Messages
from calliope.runs.context import Resources
from calliope.sql.engines.base import Datasource
from calliope.sql.words import words

# A proposal is an extra, and not worth the wait that an answer is.
MODEL_SECONDS = 30
RULE_TOKENS = 200
_QUOTED = re.compile(r"'[^']*'")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


@dataclass(frozen=True)
class Correction:
    question: str
    before: str  # the query or the code that answered it
    after: str = ""  # the same, corrected
    words: str = ""  # the user's own


def compare(resources: Resources, source: Datasource, question: str, before: str, after: str) -> Difference:
    return difference(before, after, question, resources.retriever.schema(source), source.dialect)


@dataclass(frozen=True)
class RuleWriter:
    resources: Resources
    model: ModelGateway
    source: Datasource | None  # None if the answer came from files
    correction: Correction
    changed: Difference

    def is_correction(self) -> bool:
        """Whether the user's words correct the answer, and do not just ask for another."""
        return choose(self._hurried, self._prompt("is_correction"), ["asks", "corrects"]) == "corrects"

    def by_model(self) -> str:
        """Empty if the model fails, is tied to the question's period, or may not be shown the correction."""
        if self._may_be_shown:
            with suppress(CalliopeError):
                limit = RULE_TOKENS if self.model.model_profile.guided else None
                return self.usable(self._hurried.invoke(self._prompt("word_rule"), max_tokens=limit).text)
        return ""

    def usable(self, reply: str) -> str:
        """A model's wording, or nothing if it is no sentence or names a year that the user's own words do not."""
        text = " ".join(reply.split()).strip('"“”')
        years = set(_YEAR.findall(text)) - set(_YEAR.findall(self.correction.words))
        return "" if "```" in text or years or not any(map(str.isalpha, text)) else text

    def as_item(self, text: str) -> IncomingItem:
        # A message may correct and narrow at once. A value that it names and the rule does not was for that once.
        once = set(words(self.correction.words)) - set(words(text)) if len(self.changed.added) > 1 else set()
        held = [each for each in self.changed.conditions if once.isdisjoint(words(" ".join(_QUOTED.findall(each))))]
        return rule_item(text, self.source.name if self.source else None, self.changed.tables, held)

    @property
    def _may_be_shown(self) -> bool:
        """A person's query may quote a private value, and an old one may name what has been hidden since."""
        if self.source is None:
            return True
        told = f"{self.correction.before}\n{self.correction.after}"
        is_hidden = self.source.known.is_revealed_by(told, even_by_shared_names=False)
        return self.source.privacy.shows_values and not is_hidden

    @cached_property
    def _hurried(self) -> ModelGateway:
        seconds = min(MODEL_SECONDS, self.model.settings.model_timeout_seconds)
        settings = self.model.settings.model_copy(update={"model_timeout_seconds": seconds})
        return self.model.model_copy(update={"settings": settings})

    def _prompt(self, template: str) -> Messages:
        retrieved = retrieve(self.resources, self.correction.question, self.source.name) if self.source else None
        task = self.resources.prompts.render(f"rules/{template}", correction=self.correction, changed=self.changed)
        return briefed(self.resources, self._hurried, describe_database(self.resources, retrieved), task)
