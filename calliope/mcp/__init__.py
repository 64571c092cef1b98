"""Calliope as an MCP server. It is a client of the HTTP API, so the same guard and permissions hold."""
