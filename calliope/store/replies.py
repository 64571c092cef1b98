"""The model's replies within steps that asked to be cached."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from calliope.core.principal import Principal
from calliope.store.database import Store
from calliope.store.schema import cached_replies, now

KEPT_FOR = timedelta(days=30)


class ReplyStore(Store):
    def find(self, principal: Principal, fingerprint: str) -> Any:
        query = sa.select(cached_replies.c.reply).filter_by(owner=principal.user, fingerprint=fingerprint)
        return self._value(query.where(cached_replies.c.created_at > now() - KEPT_FOR))

    def add(self, principal: Principal, replies: Mapping[str, Any]) -> None:
        with self._engine.begin() as connection:
            connection.execute(cached_replies.delete().where(cached_replies.c.created_at <= now() - KEPT_FOR))
            for fingerprint, reply in replies.items():
                connection.execute(
                    self._upsert(cached_replies, owner=principal.user, fingerprint=fingerprint, reply=reply)
                )

    def clear(self, principal: Principal) -> None:
        self._write(cached_replies.delete().filter_by(owner=principal.user))
