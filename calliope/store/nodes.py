"""The replicas and workers of a deployment. Each keeps a row here, under a lease."""

from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from calliope.store.database import Store
from calliope.store.leases import clock, new_lease
from calliope.store.schema import nodes

NodeRole = Literal["replica", "worker"]


class Node(BaseModel):
    id: str
    role: NodeRole
    takes_runs: bool = False  # from the broker
    problem: str | None = None


class NodeStore(Store):
    def renew(self, node: Node) -> None:
        self._write(self._upsert(nodes, **node.model_dump(), lease_until=new_lease(self._engine)))

    def alive(self) -> list[Node]:
        query = sa.select(nodes).where(nodes.c.lease_until > clock(self._engine))
        return [Node(**row) for row in self._rows(query)]

    def remove(self, node_id: str) -> None:
        self._write(nodes.delete().filter_by(id=node_id))

    def remove_silent(self, seconds: float) -> list[str]:
        delete = nodes.delete().where(nodes.c.lease_until < clock(self._engine) - seconds)
        return list(self._write(delete.returning(nodes.c.id)))
