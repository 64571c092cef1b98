"""Answers that are pinned as cards, shared, and run again with no model."""
