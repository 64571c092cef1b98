"""A run's life: its start, lease, events, approvals and recovery, and the `Context` that its agents use."""
