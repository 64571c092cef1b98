"""Answers a question with one read-only query."""
