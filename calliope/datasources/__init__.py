"""The databases that questions are about: read-only, time-limited, with their live schema."""
