"""The record: one SQLAlchemy database under Alembic, and result tables as Parquet."""
