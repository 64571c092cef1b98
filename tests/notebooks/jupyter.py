"""Runs notebooks in a real kernel."""

import os

import nbformat
from nbclient import NotebookClient
from nbformat import v4


def run_notebook(notebook, folder, *, allow_errors=False, **environment):
    nbformat.validate(notebook)
    client = NotebookClient(notebook, allow_errors=allow_errors, resources={"metadata": {"path": folder}})
    return client.execute(env=os.environ | {name: str(value) for name, value in environment.items()})


def notebook_of(*cells):
    return v4.new_notebook(cells=list(map(v4.new_code_cell, cells)))


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def shown(cells, media_type):
    return [
        output.data[media_type] for cell in cells for output in cell.outputs if media_type in output.get("data", {})
    ]


def printed(cells):
    return "".join(output.text for cell in cells for output in cell.outputs if output.get("name") == "stdout")
