"""Has a model put a result into words, and holds those words against the result."""
