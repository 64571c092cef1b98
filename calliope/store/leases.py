"""Work is held under a lease that its process renews. What is no longer renewed was cut off."""

import time

import sqlalchemy as sa

LEASE_SECONDS = 15


def clock(engine: sa.Engine) -> sa.ColumnElement[float]:
    """Seconds since 1970. On PostgreSQL they are the server's, which every replica agrees on."""
    if engine.name == "postgresql":
        return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
    return sa.literal(time.time(), sa.Double)


def new_lease(engine: sa.Engine) -> sa.ColumnElement[float]:
    return clock(engine) + LEASE_SECONDS
