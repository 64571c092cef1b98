"""Rules that corrections teach: what a correction changed, and what later queries are held to."""
