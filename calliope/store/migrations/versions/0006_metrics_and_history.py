"""The fields that only some kinds of training item have, such as a metric's table."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("training_items", sa.Column("details", sa.JSON, nullable=False, server_default="{}"))
