"""Leases on runs and on tables that are filling, the deployment's nodes, and a count of changes to the training."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("runs", sa.Column("holder", sa.Text))
    op.add_column("runs", sa.Column("lease_until", sa.Double))
    op.add_column("result_tables", sa.Column("lease_until", sa.Double))
    op.execute("UPDATE runs SET lease_until = 0 WHERE status IN ('queued', 'running')")
    op.execute("UPDATE result_tables SET lease_until = 0 WHERE snapshot = 'filling'")
    op.create_index("ix_runs_lease_until", "runs", ["lease_until"])
    op.create_index("runs_by_status", "runs", ["owner", "status"])
    for table in ("runs", "result_tables"):
        op.create_index(f"{table}_by_age", table, ["session_id", "created_at"])
    op.create_table(
        "nodes",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("takes_runs", sa.Boolean, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("lease_until", sa.Double, nullable=False),
    )
    op.create_table("training_revision", sa.Column("number", sa.BigInteger, nullable=False))
    op.execute("INSERT INTO training_revision VALUES (0)")
