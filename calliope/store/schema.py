"""The tables as they are today. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime

import sqlalchemy as sa

from calliope.core.runs import UNFINISHED


def now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(sa.TypeDecorator[datetime]):
    """SQLite forgets the time zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC)


metadata = sa.MetaData()


def _owned_table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        *parts,
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("created_at", UtcDateTime, nullable=False, default=now),
    )


def _session_id(*, nullable: bool = False) -> sa.Column[str]:
    return sa.Column(
        "session_id", sa.Text, sa.ForeignKey("sessions.id", ondelete="CASCADE"), nullable=nullable, index=True
    )


sessions = _owned_table(
    "sessions",
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("title", sa.Text),
    sa.Column("updated_at", UtcDateTime, nullable=False, default=now, onupdate=now),
)

messages = _owned_table(
    "messages",
    sa.Column("id", sa.Integer, primary_key=True),
    _session_id(),
    sa.Column("run_id", sa.Text),
    sa.Column("table_id", sa.Text),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
    sa.Column("images", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("tool_calls", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("tool_call_id", sa.Text),
)

runs = _owned_table(
    "runs",
    sa.Column("id", sa.Text, primary_key=True),
    _session_id(),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("job", sa.JSON, nullable=False),
    sa.Column("cancel_requested", sa.Boolean, nullable=False, default=False),
    sa.Column("holder", sa.Text),  # differs each time that the run is claimed
    sa.Column("lease_until", sa.Double, index=True),  # null while the run needs no process: ended, or paused
)
sa.Index("runs_by_status", runs.c.owner, runs.c.status)
sa.Index("runs_by_age", runs.c.session_id, runs.c.created_at)
# The database itself holds a session to one run at a time.
sa.Index(
    "one_unfinished_run_per_session",
    runs.c.session_id,
    unique=True,
    sqlite_where=runs.c.status.in_(UNFINISHED),
    postgresql_where=runs.c.status.in_(UNFINISHED),
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("data", sa.JSON, nullable=False),
    # Clients resume by id, so a deleted event's id must never come back.
    sqlite_autoincrement=True,
)

result_tables = _owned_table(
    "result_tables",
    sa.Column("id", sa.Text, primary_key=True),
    _session_id(nullable=True),
    sa.Column("columns", sa.JSON, nullable=False),
    sa.Column("first_rows", sa.JSON, nullable=False),
    sa.Column("row_count", sa.BigInteger),
    sa.Column("snapshot", sa.Text, nullable=False),
    sa.Column("cap_reason", sa.Text),
    sa.Column("sql", sa.Text),
    sa.Column("params", sa.JSON),
    sa.Column("datasource", sa.Text),
    sa.Column("lease_until", sa.Double),  # of the process that is filling it
    sa.Column("chart", sa.JSON),
    sa.Column("counted_rows", sa.BigInteger),  # of a capped result, by a query of its own
)
sa.Index("result_tables_by_age", result_tables.c.session_id, result_tables.c.created_at)

uploads = _owned_table(
    "uploads",
    sa.Column("table_id", sa.Text, sa.ForeignKey("result_tables.id", ondelete="CASCADE"), primary_key=True),
    _session_id(),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("variable", sa.Text, nullable=False),
    sa.Column("part", sa.Text),
    sa.Column("options", sa.JSON, nullable=False, server_default="{}"),
)

agents = _owned_table(
    "agents",
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("definition", sa.JSON, nullable=False),
)
agents.append_constraint(sa.PrimaryKeyConstraint("owner", "name"))

cached_replies = _owned_table(
    "cached_replies",
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("reply", sa.JSON, nullable=False),
)
cached_replies.append_constraint(sa.PrimaryKeyConstraint("owner", "fingerprint"))
sa.Index("cached_replies_by_age", cached_replies.c.created_at)

boards = _owned_table(
    "boards",
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("parameters", sa.JSON, nullable=False),
    sa.Column("schedule", sa.Text),
    sa.Column("timezone", sa.Text, nullable=False),
    sa.Column("due_at", sa.Double, index=True),  # of the next scheduled refresh
    sa.Column("holder", sa.Text),  # the process that is doing it
    sa.Column("lease_until", sa.Double, nullable=False, default=0),
)

# A row for the board's author, and one for each user that it is shared with.
board_viewers = sa.Table(
    "board_viewers",
    metadata,
    sa.Column("board_id", sa.Text, sa.ForeignKey("boards.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("viewer", sa.Text, primary_key=True, index=True),
    sa.Column("chosen", sa.JSON, nullable=False),  # their own values of its parameters
    sa.Column("approved", sa.JSON, nullable=False),  # the cards whose code they agreed to run
)

cards = sa.Table(
    "cards",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("board_id", sa.Text, sa.ForeignKey("boards.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("size", sa.Text, nullable=False),
    sa.Column("recipe", sa.JSON, nullable=False),
)

card_results = sa.Table(
    "card_results",
    metadata,
    sa.Column("card_id", sa.Text, sa.ForeignKey("cards.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("viewer", sa.Text, primary_key=True),
    sa.Column("terms", sa.Text, nullable=False),  # a digest of the rights and parameters that it was made under
    sa.Column("result", sa.Text, nullable=False),  # JSON
    sa.Column("table_id", sa.Text),
    sa.Column("tried_at", sa.Double, nullable=False),
)

training_items = _owned_table(
    "training_items",
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("datasource", sa.Text, index=True),
    sa.Column("content", sa.Text, nullable=False),
    sa.Column("question", sa.Text),
    sa.Column("hint", sa.Text),
    sa.Column("name", sa.Text),
    sa.Column("description", sa.Text),
    sa.Column("details", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("always", sa.Boolean, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("disputed", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("sources", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("proposed_by", sa.Text),
    sa.Column("position", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("updated_at", UtcDateTime, nullable=False, default=now, onupdate=now),
)

training_changes = _owned_table(
    "training_changes",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("change_id", sa.Text, nullable=False, index=True),
    sa.Column("item_id", sa.Text, nullable=False, index=True),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text),
    sa.Column("proposed_by", sa.Text),
    sa.Column("before", sa.JSON),
    sa.Column("after", sa.JSON),
    sa.Column("datasource_before", sa.Text),
    sa.Column("datasource_after", sa.Text),
)

test_questions = _owned_table(
    "test_questions",
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("datasource", sa.Text, nullable=False),
    sa.Column("question", sa.Text, nullable=False),
    sa.Column("hint", sa.Text),
    sa.Column("sql", sa.Text),  # null where the right reply is to decline
)

reviews = _owned_table(
    "reviews",
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False, index=True),  # What was sent outlasts its conversation.
    sa.Column("sent", sa.JSON, nullable=False),  # emptied by the decision
    sa.Column("item_ids", sa.JSON, nullable=False),  # of the training items that the feedback left pending
    sa.Column("decision", sa.Text, index=True),
)

training_revision = sa.Table("training_revision", metadata, sa.Column("number", sa.BigInteger, nullable=False))

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("takes_runs", sa.Boolean, nullable=False),
    sa.Column("problem", sa.Text),
    sa.Column("lease_until", sa.Double, nullable=False),
)
