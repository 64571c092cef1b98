"""Reads a dbt project, or what dbt built from it, with no dbt installed and no Jinja run."""
