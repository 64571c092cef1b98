"""Questions that an admin keeps for `eval`, without training them."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "test_questions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("datasource", sa.Text, nullable=False),
        sa.Column("question", sa.Text, nullable=False),
        sa.Column("hint", sa.Text),
        sa.Column("sql", sa.Text),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
