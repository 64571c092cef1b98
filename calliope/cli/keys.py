"""Changes who may use a deployment while it runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from calliope.core.deployment import load_deployment
from calliope.core.logs import audit, keeping_audit_log
from calliope.core.principal import Principal

if TYPE_CHECKING:
    from calliope.store.keys import KeyList


@click.group()
def keys() -> None:
    """Show or change the keys and rights of the running deployment that uses DATA_DIR."""


@keys.command("list")
def list_users() -> None:
    """Show the users and rights that are in force."""
    from calliope.store.keys import KeyFile

    file = KeyFile(load_deployment().settings)
    if (listed := file.read()) is None:
        raise click.ClickException(f"{file.path} is missing or damaged. A server with API_KEYS_JSON writes it.")
    for user in sorted(listed.users):
        click.echo(_describe(listed, user))


@keys.command()
@click.option("--dry-run", is_flag=True, help="Check the list and show what would change, but change nothing.")
def apply(dry_run: bool) -> None:
    """Put API_KEYS_JSON in force on every replica and worker, at once."""
    from calliope.store.keys import KeyFile

    settings = load_deployment().settings
    if settings.api_keys_json is None:
        raise click.ClickException("API_KEYS_JSON is not set, so nothing was changed.")
    file = KeyFile(settings)
    before = file.read()
    if not file.path.exists():
        raise click.ClickException(
            f"DATA_DIR: no server with keys is using {settings.data_dir}. "
            "Run this with the servers' settings, or start a server with API_KEYS_JSON."
        )
    changes = list(_changes(before, file.configured()))
    if not dry_run:
        with keeping_audit_log(settings):
            audit("keys", "", changes=changes)
        file.apply()
    unchanged = "Nothing differs from the keys in force. A value in the environment wins over one in .env."
    click.echo("\n".join(changes) or unchanged)
    if changes:
        click.echo("Nothing was changed, as this is a dry run." if dry_run else "These changes are in force.")


def _changes(before: "KeyList | None", after: "KeyList") -> Iterator[str]:
    earlier = before.users if before else {}
    yield from (f"removed  {user}" for user in sorted(earlier.keys() - after.users.keys()))
    for user, principal in sorted(after.users.items()):
        if before is None or user not in earlier:
            yield f"added    {_describe(after, user)}"
        elif (earlier[user], before.keys_of(user)) != (principal, after.keys_of(user)):
            old, new = before.keys_of(user), after.keys_of(user)
            keyed = f" ({len(new - old)} new, {len(old - new)} revoked)" if old != new else ""
            yield f"changed  {_describe(after, user)}{keyed}"


def _describe(listed: "KeyList", user: str) -> str:
    return f"{user}: {'; '.join(_rights(listed.users[user]))}; keys: {len(listed.keys_of(user))}"


def _rights(principal: Principal) -> Iterator[str]:
    if principal.admin:
        yield "admin"
    for kind, names in (("datasources", principal.datasources), ("folders", principal.folders)):
        yield f"{kind}: {'all' if names is None else ', '.join(sorted(names)) or 'none'}"
    for each in sorted(principal.row_filters):
        yield f"rows of {each.datasource}.{each.table}: {each.condition}"
