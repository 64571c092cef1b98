"""What an exported notebook needs to repeat a query or an upload."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("messages", sa.Column("table_id", sa.Text))
    op.add_column("result_tables", sa.Column("params", sa.JSON))
    op.add_column("uploads", sa.Column("part", sa.Text))
    op.add_column("uploads", sa.Column("options", sa.JSON, nullable=False, server_default="{}"))
