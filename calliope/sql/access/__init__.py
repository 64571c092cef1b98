"""Decides what a query, or a model, may see of a datasource."""
