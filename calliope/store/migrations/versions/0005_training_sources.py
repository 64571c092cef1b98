"""What holds each training item, and the order of training. Of rivals, only the one trained last stays in use."""

from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from calliope.core.training import Item
from calliope.store.training_subjects import are_rivals, subject_of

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

    connection, in_use = op.get_bind(), defaultdict[object, list[Item]](list)
    rows = connection.execute(sa.text("SELECT * FROM training_items ORDER BY updated_at, created_at")).mappings().all()
    update = sa.text("UPDATE training_items SET position = :position, status = :status WHERE id = :id")
    for position, row in reversed(list(enumerate(rows))):
        item = Item(**row)
        later = in_use[item.datasource, subject_of(item)]
        if item.status == "active" and any(are_rivals(item, each) for each in later):
            item.status = "retired"
        elif item.status == "active":
            later.append(item)
        connection.execute(update, {"id": item.id, "position": position, "status": item.status})
