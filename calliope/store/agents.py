"""The agents that users made over HTTP."""

import sqlalchemy as sa

from calliope.core.agents import AgentDefinition
from calliope.core.principal import Principal
from calliope.store.database import upsert
from calliope.store.schema import agents

_OWNED = sa.select(agents.c.definition).where(agents.c.owner == sa.bindparam("user")).order_by(agents.c.name)


class AgentStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def owned(self, principal: Principal) -> list[AgentDefinition]:
        with self._engine.connect() as connection:
            return [AgentDefinition(**each) for each in connection.scalars(_OWNED, {"user": principal.user})]

    def save(self, principal: Principal, definition: AgentDefinition) -> None:
        with self._engine.begin() as connection:
            upsert(connection, agents, owner=principal.user, name=definition.name, definition=definition.model_dump())

    def delete(self, principal: Principal, name: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(agents.delete().filter_by(owner=principal.user, name=name))
