"""What agents act with: a read-only query, and a session's kernel with its data."""
