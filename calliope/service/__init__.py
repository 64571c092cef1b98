"""Every use case, a module each. Nothing here knows of Flask."""
