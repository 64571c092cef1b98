"""Scores the SQL agent on questions with gold SQL, through the public HTTP API."""
