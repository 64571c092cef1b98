"""Tells what each column of a data dictionary holds, from the words that people put above it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from calliope.knowledge.importers.names import TableFinder, parts_of

MOST_TITLE_ROWS = 30

# In English, German, Spanish, French, Portuguese, Italian and Dutch, without accents.
_WORDS = {
    "schema": "schema dataset esquema",
    "table": "table tbl view entity object model relation tabelle tabellen objekt entitat tabla entidad vista entite "
    "vue tabela tabella tabel",
    "column": "column col field attribute variable element spalte spalten feld attribut merkmal columna campo atributo "
    "colonne champ rubrique coluna colonna kolom veld",
    "term": "term glossary concept metric kpi measure acronym abbreviation begriff kennzahl termino concepto terme "
    "indicateur indicador termo termine begrip",
    "description": "description desc descr definition meaning explanation purpose documentation means mean contains "
    "content beschreibung bedeutung erlauterung erklarung inhalt descripcion definicion significado signification "
    "descricao definicao descrizione definizione omschrijving beschrijving",
    "note": "comment note remark detail rule caveat kommentar bemerkung bemerkungen anmerkung anmerkungen hinweis "
    "hinweise comentario nota observaciones commentaire remarque observacoes opmerking",
    "label": "label caption bezeichnung etiqueta libelle",
    "values": "value code enum domain werte wertebereich auspragungen valor valores valeur modalite valori waarden",
    "unit": "unit uom einheit masseinheit unidad unite unidade unita eenheid",
    "synonyms": "synonym synonyme sinonimo aka",
    "references": "reference fk foreign fremdschlussel referencia",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_NAME = re.compile(r"names?|nom|nombre|nome|naam")
# A header with one of these is about something else, as "Column type" and "Example values" are.
_ELSE = re.compile(
    r"type|typ|datentyp|tipo|id|no|nr|number|order|position|length|size|count|owner|default|example|sample|null"
    r"|nullable|min|max|date|status"
)
_WORD_BREAK = re.compile(r"[ \u0e00-\u0e7f\u3040-\u9fff]")  # Thai, Japanese and Chinese have no spaces.
_FRIENDLY = {"business", "friendly", "display", "logical"}
_FIRST_TO_LAST = ("description", "note", "label", "unit", "values", "synonyms", "references", "term", "schema")


@dataclass(frozen=True)
class Header:
    row: int
    cells: list[str]
    roles: dict[str, list[int]]  # the positions of the columns that have each


def find_header(rows: Sequence[list[str]]) -> Header | None:
    """Finds the row that heads a dictionary or a glossary, below any title."""
    headers = [Header(number, cells, _roles_in(cells)) for number, cells in enumerate(rows[:MOST_TITLE_ROWS])]
    # A cover such as "Table | Description" may stand above the header of the columns.
    return max(filter(_is_enough, headers), key=lambda each: (len(each.roles), "column" in each.roles), default=None)


def header_by_cells(rows: Sequence[list[str]], tables: TableFinder) -> Header | None:
    """For a header in another language, or none: finds where the rows begin that each name and describe a column."""
    columns = {column.name.casefold() for table in tables.schema.tables.values() for column in table.columns}
    for start, cells in enumerate(rows):
        if any(parts_of(cell)[-1].casefold() in columns for cell in cells):
            above = rows[start - 1] if start else []
            header = Header(start - 1, above + [""] * (len(cells) - len(above)), {})
            roles = settled_roles(header, [each for each in rows[start:] if any(each)], tables)
            return header if {"column", "description"} <= roles.keys() else None
    return None


def _is_enough(header: Header) -> bool:
    has = header.roles.keys()
    says = has & {"description", "note", "label", "values", "table description"}
    return bool(says and has & {"table", "column", "term", "name"}) or {"table", "column"} <= has


def _roles_in(cells: list[str]) -> dict[str, list[int]]:
    roles = defaultdict(list)
    for position, cell in enumerate(cells):
        if role := role_of(cell):
            roles[role].append(position)
    return dict(roles)


def role_of(cell: str) -> str | None:
    plain = unicodedata.normalize("NFKD", re.sub(r"\(.*?\)|(?<=[a-z])(?=[A-Z])", " ", cell).casefold())
    words = re.findall(r"[a-z]+", plain.encode("ascii", "ignore").decode())
    if len(words) > 5 or any(map(_ELSE.fullmatch, words)):
        return None
    roles = {role for word in words for role in _roles_of_word(word)}
    if roles & {"description", "note"} and "table" in roles and "column" not in roles:
        return "table description"
    if _FRIENDLY.intersection(words) and any(map(_NAME.fullmatch, words)) and "term" not in roles:
        return None if "table" in roles else "label"
    if {"schema", "table"} <= roles and words[-1] != "schema":  # "schema.table", but not "table_schema"
        roles.remove("schema")
    role = next((role for role in (*_FIRST_TO_LAST, "column", "table") if role in roles), None)
    return role or ("name" if any(map(_NAME.fullmatch, words)) else None)


def _roles_of_word(word: str) -> list[str]:
    """A word may be a plural, or two in one, as "Feldname" and "Tabellenbeschreibung" are."""
    if role := _ROLES.get(word) or _ROLES.get(word.removesuffix("s")):
        return [role]
    for split in range(3, len(word) - 3):
        start, end = word[:split], word[split:]
        if start in _ROLES and (end in _ROLES or _NAME.fullmatch(end)):
            return [_ROLES[start], *([_ROLES[end]] if end in _ROLES else [])]
    return []


def settled_roles(header: Header, body: list[list[str]], tables: TableFinder) -> dict[str, list[int]]:
    """Lets the cells decide which columns hold the names, where the header has no word for them or has several."""
    roles = dict(header.roles)
    known = tables.schema.tables.values()
    names = {
        "table": {table.bare_name.casefold() for table in known},
        "column": {column.name.casefold() for table in known for column in table.columns},
    }

    def cells_at(position: int) -> list[str]:
        return [cells[position] for cells in body if position < len(cells) and cells[position]]

    def share(role: str, position: int) -> float:
        cells = cells_at(position)
        return sum(parts_of(cell)[-1].casefold() in names[role] for cell in cells) / max(len(cells), 1)

    def unclaimed() -> list[int]:
        claimed = {position for role, positions in roles.items() if role != "name" for position in positions}
        return [position for position in range(len(header.cells)) if position not in claimed]

    for role in ("column", "table"):
        others = [*unclaimed(), *roles.get("values", ()), *roles.get("label", ())]  # "Code" may head the names.
        if candidates := [*roles.get(role, ()), *(each for each in others if share(role, each) >= 0.5)]:
            best = max(candidates, key=partial(share, role))
            roles = {name: kept for name, positions in roles.items() if (kept := [p for p in positions if p != best])}
            roles[role] = [best]
    if not roles.keys() & {"description", "note", "label"}:
        wordy = [(len(_WORD_BREAK.findall("\n".join(cells_at(each)))), each) for each in unclaimed()]
        if wordy and max(wordy)[0] >= len(body):
            roles["description"] = [max(wordy)[1]]
    return roles
