"""Scores the agents on questions with known answers, through the public HTTP API."""
