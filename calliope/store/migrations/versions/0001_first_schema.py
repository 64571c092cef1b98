"""Sessions, runs, result tables and training."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: Any = sa.Text, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _child_of(table: str, name: str, **options: Any) -> sa.Column[str]:
    return sa.Column(name, sa.Text, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def _create_owned(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(name, *columns, _required("owner"), _required("created_at", sa.DateTime(timezone=True)))


def upgrade() -> None:
    _create_owned(
        "sessions",
        _required("id", primary_key=True),
        sa.Column("title", sa.Text),
        _required("updated_at", sa.DateTime(timezone=True)),
    )
    _create_owned(
        "messages",
        _required("id", sa.Integer, primary_key=True),
        _child_of("sessions", "session_id", nullable=False, index=True),
        sa.Column("run_id", sa.Text),
        _required("role"),
        _required("content"),
        _required("details", sa.JSON),
    )
    _create_owned(
        "runs",
        _required("id", primary_key=True),
        _child_of("sessions", "session_id", nullable=False, index=True),
        _required("status"),
        _required("job", sa.JSON),
        _required("cancel_requested", sa.Boolean),
    )
    unfinished = sa.text("status IN ('queued', 'running', 'needs_approval')")
    op.create_index(
        "one_unfinished_run_per_session",
        "runs",
        ["session_id"],
        unique=True,
        sqlite_where=unfinished,
        postgresql_where=unfinished,
    )
    op.create_table(
        "events",
        _required("id", sa.Integer, primary_key=True),
        _child_of("runs", "run_id", nullable=False, index=True),
        _required("type"),
        _required("data", sa.JSON),
        sqlite_autoincrement=True,
    )
    _create_owned(
        "result_tables",
        _required("id", primary_key=True),
        _child_of("sessions", "session_id", index=True),
        _required("columns", sa.JSON),
        _required("first_rows", sa.JSON),
        sa.Column("row_count", sa.BigInteger),
        _required("snapshot"),
        sa.Column("cap_reason", sa.Text),
        sa.Column("sql", sa.Text),
        sa.Column("datasource", sa.Text),
    )
    _create_owned(
        "uploads",
        _child_of("result_tables", "table_id", primary_key=True),
        _child_of("sessions", "session_id", nullable=False, index=True),
        _required("path"),
        _required("variable"),
    )
    _create_owned(
        "training_items",
        _required("id", primary_key=True),
        _required("fingerprint", unique=True),
        _required("kind"),
        sa.Column("datasource", sa.Text, index=True),
        _required("content"),
        sa.Column("question", sa.Text),
        sa.Column("hint", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("description", sa.Text),
        _required("always", sa.Boolean),
        _required("status"),
        _required("updated_at", sa.DateTime(timezone=True)),
    )
