"""What every other package shares: settings, errors, the table type, the principal, the cancel token."""
