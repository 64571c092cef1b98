"""Chat models and embedders: one gateway in front of every provider."""
