"""Files for people who are not at the server: a table, a conversation or a board."""
