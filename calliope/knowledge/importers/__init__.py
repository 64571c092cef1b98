"""Trains on what a team already has: dbt, dictionaries, saved queries and prose. docs/importing.md is the manual."""
