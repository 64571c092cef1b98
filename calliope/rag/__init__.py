"""Finds what a question needs: tables, cell values and training items."""
