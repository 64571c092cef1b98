"""What holds each training item, and the order of training. Of a question's pairs, only the last stays in use."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("training_items", sa.Column("disputed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("training_items", sa.Column("sources", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("training_items", sa.Column("proposed_by", sa.Text))
    op.add_column("training_items", sa.Column("position", sa.BigInteger, nullable=False, server_default="0"))
    # A proposal's fingerprint ended in its author's name.
    op.execute("UPDATE training_items SET proposed_by = owner WHERE fingerprint LIKE '% %'")
    with op.batch_alter_table("training_items") as table:
        table.drop_column("fingerprint")

    connection, answered = op.get_bind(), set()
    listed = "SELECT id, status, datasource, question, hint FROM training_items ORDER BY updated_at, created_at"
    update = sa.text("UPDATE training_items SET position = :position, status = :status WHERE id = :id")
    for position, row in reversed(list(enumerate(connection.execute(sa.text(listed)).all()))):
        status = row.status
        if row.question and status == "active":
            asked = (row.datasource, _phrase(row.question), _phrase(row.hint or ""))
            status = "retired" if asked in answered else status
            answered.add(asked)
        connection.execute(update, {"id": row.id, "position": position, "status": status})


def _phrase(text: str) -> str:
    """How this format tells that two questions are one. It is repeated here so that no later change can alter it."""
    return re.sub(r" ?([^\w\s]) ?", r"\1", " ".join(text.casefold().split())).rstrip("?.？。")
