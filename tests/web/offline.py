"""Opens what the page exported, as its recipient would."""

from tests.web.team import click


def saved(page, label, folder):
    """Clicks that choice of the export dialog, and gives the file."""
    with page.expect_download() as download:
        click(page.get_by_role("dialog"), label)
    download.value.save_as(file := folder / download.value.suggested_filename)
    return file


def open_offline(new_tab, complaints, file):
    """A tab with no network. Any request but for the file itself is a complaint."""
    tab = new_tab(file.parent.as_uri())
    tab.context.set_offline(True)
    tab.on(
        "request", lambda request: request.url.startswith((file.as_uri(), "data:")) or complaints.append(request.url)
    )
    tab.goto(file.as_uri())
    return tab
