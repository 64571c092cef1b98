"""Items that contradict each other are shown to an admin, and those that only look alike are not."""

import json

from calliope import Client


def note(text):
    return {"documentation": text}


def column(text):
    return {"column": {"name": "customers.city", "description": text}}


def metric(expression, name="people", **more):
    return {"metric": {"name": name, "table": "customers", "expression": expression, **more}}


def rule(text, condition):
    return {"documentation": text, "conditions": [f"FROM customers WHERE {condition}"]}


CASES = [
    (note("A member is dormant after 90 days."), note("A member is dormant after 180 days."), "nearly_alike"),
    (note("Gifts count as sales."), note("Intro.\n\nGifts don't count as sales."), "nearly_alike"),
    (note("Sales include tax."), note("Sales exclude tax."), "nearly_alike"),
    (note("Prices are in euros."), note("Prices are in dollars."), "nearly_alike"),
    (note("Das Jahr beginnt im April."), note("Das Jahr beginnt im Juli."), "nearly_alike"),
    (note("Geschenke zählen als Umsatz."), note("Geschenke zählen nicht als Umsatz."), "nearly_alike"),
    (note("Turnover means all that was invoiced."), note("**Turnover** is cash received."), "defined_twice"),
    (metric("COUNT(*)", "HeadCount"), metric("COUNT(city)", "head_count"), "defined_twice"),
    (metric("COUNT(*)", description="Seen in 30 days"), note("People means those seen in 60 days."), "defined_twice"),
    (metric("COUNT(*)"), metric("COUNT(*)", filter="deleted = 0"), "replaced"),
    (column("Where they live"), column("The shop at which they signed up"), "defined_twice"),
    (column("Zone 1 is the centre"), column("Zone 2 is the centre"), "defined_twice"),
    (rule("Only locals.", "city = 'York'"), rule("Just the capital.", "city = 'Rome'"), "nearly_alike"),
    ({"question": "How many?", "sql": "SELECT COUNT(*) FROM customers"}, rule("Live.", "deleted = 0"), "breaks_rule"),
    (rule("No Yorkers.", "city <> 'York'"), rule("Skip the capital.", "city <> 'Rome'"), None),
    (note("Store 12 is shut on Sundays."), note("Store 14 is shut on Sundays."), None),
    (note("Status 10 means open."), note("Status 20 means paid."), None),
    (note("Sales exclude tax."), note("Sales do not include tax."), None),
    (note("Sales exclude tax."), note("Sales exclude shipping."), None),
    (note("Prices are in EUR."), note("Prices are in euros."), None),
    (note("Turnover means cash received."), note("**Turnover** is the cash that we received."), None),
    (metric("COUNT(*)"), metric("count( * )", description="Heads"), None),
    (column("Home town"), column("The customer's home town, as typed"), None),
]


def test_which_items_contradict_each_other(server):
    client, found = Client(server.url), []
    for one, other, _ in CASES:
        client.train(items=[one | {"source": "/a.json"}])
        client.train(items=[other | {"source": "/b.json"}])
        found.append((json.dumps(other), [each.kind for each in client.conflicts()]))
        client.clear_items(everything=True)
    assert found == [(json.dumps(other), [kind] if kind else []) for _, other, kind in CASES]


def test_retiring_either_item_settles_it_for_good(server):
    client = Client(server.url)
    files = {"/a.json": metric("COUNT(*)"), "/b.json": metric("COUNT(city)")}
    for place, kept in enumerate(("COUNT(*)", "COUNT(city)")):
        client.clear_items(everything=True)
        for name, item in files.items():
            client.train(source=name, **item)
        (conflict,) = client.conflicts()
        assert conflict.reason == "/b.json replaced what /a.json says of people."
        client.retire_item(conflict.items[place].id)
        for name, item in files.items():
            client.train(source=name, **item)
        assert (client.conflicts(), [item.content for item in client.items()]) == ([], [kept])


def test_a_saved_query_that_lacks_a_habit_is_listed(server):
    client = Client(server.url)
    usual = [f"SELECT {what} FROM customers WHERE deleted = 0" for what in ("name", "city", "COUNT(*)")]
    client.train(items=[{"sql": each} for each in [*usual, "SELECT MAX(id) FROM customers"]], source="/saved.sql")
    (conflict,) = client.conflicts()
    assert (conflict.kind, [item.content for item in conflict.items]) == (
        "breaks_habit",
        ["SELECT MAX(id) FROM customers"],
    )
