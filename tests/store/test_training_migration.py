"""Training that was stored in format 0004, before items had sources."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from calliope.store.database import MIGRATIONS
from tests.api.test_access import entry, key_of

pytestmark = pytest.mark.every_store

# In the order of creation, each with the day on which it was last trained.
STORED = {
    "sum": {"kind": "sql", "question": "How many?", "content": "SELECT 1", "day": 3},
    "max": {"kind": "sql", "question": "how many", "content": "SELECT 2", "day": 2},
    "hinted": {"kind": "sql", "question": "How many?", "hint": "All", "content": "SELECT 3"},
    "proposal": {"kind": "sql", "question": "How many?", "content": "SELECT 4", "status": "pending", "owner": "ann"},
    "old": {"kind": "documentation", "content": "Dormant is 180 days.", "always": True},
    "typed": {"kind": "documentation", "content": "Prices are in euros."},
    "teas": {"kind": "definition", "name": "teas", "content": "SELECT 2 AS n", "description": "Kinds of tea"},
}


@pytest.fixture
def upgraded(serve, store, tmp_path):
    (tmp_path / "data").mkdir()
    url = sa.make_url(store.get("session_database_url", f"sqlite:///{tmp_path}/data/calliope.db"))
    engine = sa.create_engine(url.set(drivername="postgresql+psycopg") if store else url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        if store:
            connection.exec_driver_sql("CREATE SCHEMA calliope; SET search_path = calliope")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0004")
        items = sa.Table("training_items", sa.MetaData(), autoload_with=connection)
        for hour, (name, fields) in enumerate(STORED.items()):
            row = {"id": name, "datasource": "shop", "always": False, "status": "active", "owner": "root"} | fields
            row["fingerprint"] = name if row["owner"] == "root" else f"{name} {row['owner']}"
            row["created_at"] = datetime(2025, 1, 1, hour, tzinfo=UTC)
            row["updated_at"] = row["created_at"].replace(day=row.pop("day", 1))
            connection.execute(items.insert(), row)
    server = serve(api_keys_json=[entry("root", admin=True), entry("ann")], code_approval="auto")
    server.http.headers["Authorization"] = f"Bearer {key_of('root')}"
    return server


def test_every_item_is_kept_and_the_pair_trained_last_is_used(upgraded):
    for name, fields in STORED.items():
        expected = {"status": "retired" if name == "max" else "active"} | fields
        item = upgraded.get(f"/rag/items/{name}") | {"day": fields.get("day"), "owner": fields.get("owner")}
        assert expected.items() <= item.items()
    upgraded.http.headers["Authorization"] = f"Bearer {key_of('ann')}"
    assert upgraded.post("/sql/ask", question="How many?")["sql"] == "SELECT 1"
    assert [item["id"] for item in upgraded.get("/rag/items", status="pending")["items"]] == ["proposal"]


def test_a_file_takes_over_the_items_that_it_repeats_and_no_others(upgraded):
    def train(text):
        return upgraded.call("POST", "/rag/import", files={"file": ("handbook.md", text)})

    assert train("Dormant is 180 days.").items() >= {"ids": ["old"], "removed": [], "notes": []}.items()
    assert [item["id"] for item in train("Dormant is 90 days.")["removed"]] == ["old"]
    assert upgraded.get("/rag/items/typed")["status"] == "active"
