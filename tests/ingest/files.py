"""Builds files as other programs save them."""

import io
import zipfile

import xlsxwriter
from xlsxwriter.utility import xl_cell_to_rowcol


def workbook(sheets, change=None, formats=None):
    """`change` and `formats`, which gives a number format by cell, apply to the last sheet."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        for cell, shape in (formats or {}).items():
            row, column = xl_cell_to_rowcol(cell)
            sheet.write(cell, rows[row][column], book.add_format({"num_format": shape}))
        if change:
            change(sheet)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()
