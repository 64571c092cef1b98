"""Boards, who may see them, their cards, and each viewer's last result of a card."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "boards",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("parameters", sa.JSON, nullable=False),
        sa.Column("schedule", sa.Text),
        sa.Column("timezone", sa.Text, nullable=False),
        sa.Column("due_at", sa.Double, index=True),
        sa.Column("holder", sa.Text),
        sa.Column("lease_until", sa.Double, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "board_viewers",
        sa.Column("board_id", sa.Text, sa.ForeignKey("boards.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("viewer", sa.Text, primary_key=True, index=True),
        sa.Column("chosen", sa.JSON, nullable=False),
        sa.Column("approved", sa.JSON, nullable=False),
    )
    op.create_table(
        "cards",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("board_id", sa.Text, sa.ForeignKey("boards.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("size", sa.Text, nullable=False),
        sa.Column("recipe", sa.JSON, nullable=False),
    )
    op.create_table(
        "card_results",
        sa.Column("card_id", sa.Text, sa.ForeignKey("cards.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("viewer", sa.Text, primary_key=True),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("table_id", sa.Text),
        sa.Column("tried_at", sa.Double, nullable=False),
    )
