"""Queries on the shop that the checks change, for the tests of what is then shown."""

from tests.harness import sql

# One order has no note, so this is 3 with that order and 2 without.
NOT_DISCOUNTED = """SELECT COUNT(*) AS n FROM "order" WHERE note <> '10% off'"""
# 0 as it is written, and 0.25 in truth.
SHARE_DELETED = "SELECT SUM(deleted) / COUNT(*) AS share FROM customers"
QUESTION = "How many orders have a note other than 10% off?"


def script_two_readings(server):
    server.model.script(sql(NOT_DISCOUNTED), "first")


def ask_with_two_readings(server, **options):
    script_two_readings(server)
    return server.post("/sql/ask", question=QUESTION, **options)
