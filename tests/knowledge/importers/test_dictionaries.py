import pytest

from calliope.knowledge.importers.files import read_files
from calliope.sql.schema import ColumnSchema, TableSchema
from calliope.sql.scopes import Schema
from tests.ingest.files import workbook

TABLES = {"orders": ["id", "amt", "cust"], "clients": ["id", "seg"]}
SAID = {"orders.id": "The order's own number", "orders.amt": "Net, in cents", "clients.id": "As the CRM has it"}
A, B, C = SAID.values()
ROWS = [["orders", "id", A], ["orders", "amt", B], ["clients", "id", C]]
LAYOUTS = {
    "plain": [["table", "column", "description"], *ROWS],
    "information_schema": [
        ["TABLE_NAME", "COLUMN_NAME", "COLUMN_COMMENT"],
        *([t.upper(), c.upper(), d] for t, c, d in ROWS),
    ],
    "reordered": [["Definition", "Data Type", "Field Name", "Entity"], *([d, "int", c, t] for t, c, d in ROWS)],
    "German": [["Tabellenname", "Feldname", "Erläuterung"], *ROWS],
    "Spanish": [["Nombre de la tabla", "Campo", "Descripción"], *ROWS],
    "French": [["Table", "Nom du champ", "Libellé"], *ROWS],
    "Polish": [["Tabela", "Kolumna", "Typ", "Opis"], *([t, c, "int", d] for t, c, d in ROWS)],
    "Russian": [["Словарь данных"], ["Таблица", "Поле", "Описание"], *ROWS],
    "no header": ROWS,
    "titles": [["Data dictionary"], ["Updated", "May 2025"], [], ["Table", "Column", "Meaning"], *ROWS],
    "filled down": [["Table", "Column", "Notes"], ROWS[0], ["", "amt", B], [], ROWS[2]],
    "paths": [["Field", "Description"], *([f"dw.{t}.{c}", d] for t, c, d in ROWS)],
    "sections": [["Column", "Description"], ["orders"], ["id", A], ["amt", B], ["Table: clients"], ["id", C]],
    "blocks": [["orders"], ["Column", "Notes"], ["id", A], ["amt", B], [], ["clients"], ["Column", "Notes"], ["id", C]],
}


def read(path, content):
    path.write_bytes(content)
    schema = Schema(
        [
            TableSchema(
                name=name,
                kind="table",
                dialect="sqlite",
                columns=[ColumnSchema(name=each, type="INT") for each in columns],
            )
            for name, columns in TABLES.items()
        ]
    )
    (found,) = read_files({path.name: path}, lambda: schema)
    return found


def described(found):
    given = [each.fields.get("column") or each.fields.get("table") for each in found.entries]
    return {each["name"]: each["description"] for each in given if each}


def as_csv(rows):
    return "\r\n".join(";".join(row) for row in rows).encode("utf-8-sig")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_every_layout_gives_the_same_descriptions(tmp_path, layout, suffix):
    content = as_csv(LAYOUTS[layout]) if suffix == "csv" else workbook({"Sheet1": LAYOUTS[layout]})
    found = read(tmp_path / f"a.{suffix}", content)
    assert described(found) == SAID
    assert [str(each) for each in found.left if not each.part.startswith("columns ")] == []


def test_a_language_without_spaces_is_read(tmp_path):
    rows = [["表名", "字段", "类型", "说明"], ["orders", "amt", "DOUBLE PRECISION", "净额，单位为分"]]
    assert described(read(tmp_path / "a.csv", as_csv(rows))) == {"orders.amt": "净额，单位为分"}


def test_a_merged_cell_names_the_table_of_its_rows(tmp_path):
    rows = [["Table", "Column", "Description"], ["", "id", A], ["", "amt", B], ROWS[2]]
    content = workbook({"Sheet1": rows}, lambda sheet: sheet.merge_range("A2:A3", "orders"))
    assert described(read(tmp_path / "a.xlsx", content)) == SAID


def test_a_sheet_for_each_table(tmp_path):
    header = ["Field", "Description"]
    sheets = {
        "Read me": [["Kept by the data team"]],
        "1. Orders": [header, ["id", A], ["amt", B]],
        "CRM": [["Table", "clients"], ["Description", "Who buys"], [], header, ["id", C]],
        "leads": [header, ["seg", "Of a table that is gone"]],
    }
    found = read(tmp_path / "a.xlsx", workbook(sheets))
    assert described(found) == SAID | {"clients": "Who buys"}
    assert [each.part for each in found.left] == ["sheet 'Read me'", "sheet 'leads', row 2"]


def test_the_rows_of_a_table_that_is_gone_describe_no_other(tmp_path):
    found = read(tmp_path / "a.csv", as_csv([*LAYOUTS["sections"], ["leads"], ["id", "The lead's number"]]))
    assert described(found) == SAID
    assert list(map(str, found.left)) == ["a.csv, row 8: There is no table 'leads'."]


def test_values_units_and_joins_are_taken_and_the_rest_is_told(tmp_path):
    rows = [
        ["Table", "Column", "Description", "Unit", "Allowed values", "References", "Owner"],
        ["orders", "amt", "Net", "cents", "", "", "Finance"],
        ["orders", "cust", "", "", "", "FK to clients(id)", ""],
        ["orders", "tax", "Dropped", "", "", "", ""],
        ["clients", "seg", "Segment", "n/a", "B = business", "", ""],
    ]
    found = read(tmp_path / "a.csv", as_csv(rows))
    assert described(found) == {"orders.amt": "Net. Unit: cents", "clients.seg": "Segment. Values: B = business"}
    assert {"relationship": "orders.cust = clients.id"} in [each.fields for each in found.entries]
    assert [each.part for each in found.left] == ["row 4", "columns Owner"]


def test_a_glossary_is_documentation(tmp_path):
    found = read(tmp_path / "a.csv", as_csv([["Begriff", "Bedeutung"], ["Churn", "No order in a year"]]))
    assert [each.fields for each in found.entries] == [{"documentation": "Churn: No order in a year"}]


@pytest.mark.parametrize("header", [["id", "seg"], ["id", "name", "description"]])
def test_a_table_of_data_is_no_dictionary(tmp_path, header):
    rows = [header, *([str(number), "Small firms", "Up to ten people"][: len(header)] for number in range(5))]
    found = read(tmp_path / "clients.csv", as_csv(rows))
    assert (found.entries, len(found.left)) == ([], 1)


def test_a_list_of_names_is_told_to_lack_descriptions(tmp_path):
    found = read(tmp_path / "a.csv", as_csv([["Table", "Column"], ["orders", "amt"]]))
    assert list(map(str, found.left)) == ["a.csv: No row has a description."]
