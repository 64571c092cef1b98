"""Named agents, cached model replies, and messages that hold images or tool calls."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("messages", sa.Column("images", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("messages", sa.Column("tool_calls", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("messages", sa.Column("tool_call_id", sa.Text))
    for table, key, value in (("agents", "name", "definition"), ("cached_replies", "fingerprint", "reply")):
        op.create_table(
            table,
            sa.Column(key, sa.Text, nullable=False),
            sa.Column(value, sa.JSON, nullable=False),
            sa.Column("owner", sa.Text, nullable=False),
            sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
            sa.PrimaryKeyConstraint("owner", key),
        )
    op.create_index("cached_replies_by_age", "cached_replies", ["created_at"])
