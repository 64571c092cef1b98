"""A conversation and what it holds: its transcript, files and tables, and their export."""
