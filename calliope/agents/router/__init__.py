"""Picks the agent for a message, or answers from what is already known."""
