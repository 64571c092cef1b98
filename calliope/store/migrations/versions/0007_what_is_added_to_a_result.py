"""A result keeps the chart that was drawn of it, and the count of all its rows where only some are stored."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("result_tables", sa.Column("chart", sa.JSON))
    op.add_column("result_tables", sa.Column("counted_rows", sa.BigInteger))
