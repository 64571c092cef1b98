"""The agents that users made over HTTP."""

import sqlalchemy as sa

from calliope.core.agents import AgentDefinition
from calliope.core.principal import Principal
from calliope.store.database import Store
from calliope.store.schema import agents

_OWNED = sa.select(agents.c.definition).where(agents.c.owner == sa.bindparam("user")).order_by(agents.c.name)


class AgentStore(Store):
    def owned(self, principal: Principal) -> list[AgentDefinition]:
        return [AgentDefinition(**each) for each in self._values(_OWNED, user=principal.user)]

    def save(self, principal: Principal, definition: AgentDefinition) -> None:
        self._write(
            self._upsert(agents, owner=principal.user, name=definition.name, definition=definition.model_dump())
        )

    def delete(self, principal: Principal, name: str) -> None:
        self._write(agents.delete().filter_by(owner=principal.user, name=name))
