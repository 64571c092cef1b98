"""Metrics: what they are, and the SQL that a request for them compiles to."""
