"""Calliope: data-analysis agents behind one HTTP API."""
