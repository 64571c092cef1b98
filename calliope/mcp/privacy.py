"""The API gives a private datasource's rows to its user. Our caller is a model, which must not get them."""

from calliope.client import Client, Forbidden, Result


def private_datasources(client: Client) -> dict[str, bool]:
    """Asked at each call, as the server may have restarted. One that does not say is taken to be private."""
    return {source["name"]: source.get("private", True) for source in client.datasources()}


def refuse_if_private(client: Client, datasource: str | None) -> None:
    """Before the query runs: its error, or that it has none, would tell of the values too."""
    is_private = private_datasources(client)
    if datasource is None and len(is_private) == 1:
        (datasource,) = is_private
    if datasource is not None and is_private.get(datasource):
        raise Forbidden(
            "datasource_private",
            f"The datasource {datasource!r} is private, so no model may read its values. "
            "Use ask, which leaves the result on a page for the user.",
        )


def may_hold_private(client: Client, run: Result) -> bool:
    is_private = private_datasources(client)
    if used := set(filter(None, [run.datasource, *(table.datasource for table in run.tables)])):
        return any(is_private.get(name, True) for name in used)
    # A query that failed while it was being checked names no datasource.
    return run.agent == "sql" and run.error is not None and any(is_private.values())
