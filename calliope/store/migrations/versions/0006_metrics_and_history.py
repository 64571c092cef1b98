"""The fields that only some kinds of training item have, such as a metric's table; and a log of changes."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("training_items", sa.Column("details", sa.JSON, nullable=False, server_default="{}"))
    op.create_table(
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
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
