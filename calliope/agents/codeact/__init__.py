"""Answers by running Python in the session's sandboxed kernel."""
