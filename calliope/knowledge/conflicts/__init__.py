"""Finds training items that contradict each other, for an admin to settle."""
