import random

import pytest

from calliope.sql.profiles.mentions import TableValues, mentioned
from calliope.sql.profiles.profile import ColumnProfile, TableProfile

STORED = {
    "country": ["DE", "ES", "NO", "USA"],
    "place": ["Ireland", "Rio de Janeiro", "Düsseldorf", "Philadelphia"],
    "product": ["Espresso Machine", "Cappuccino", "Marie"],
}
COLUMNS = {name: ColumnProfile(values=values) for name, values in STORED.items()}
TABLES = [TableValues("sales", TableProfile(columns=COLUMNS))]


@pytest.mark.parametrize(
    ("question", "values"),
    [
        ("¿Cuál es el total de ventas?", []),
        ("De los clientes, ¿quién no usa cupones?", []),
        ("¿CUÁL ES EL TOTAL DE VENTAS?", []),
        ("¿Cuál es el total de ventas en DE?", ["DE"]),
        ("sales where the country is 'de'", ["DE"]),
        ("Ventas de rio de janeiro", ["Rio de Janeiro"]),
        ("sales in dusseldorf", ["Düsseldorf"]),
        ("Umsatz in Duesseldorf", ["Düsseldorf"]),
        ("sales in philadelpia", ["Philadelphia"]),
        ("sales of capuccino", ["Cappuccino"]),
        ("sales of the expresso machine", ["Espresso Machine"]),
        ("Sales in Irelnad", ["Ireland"]),
        ("Sales in Iceland", []),
        ("Sales by Maria", []),
    ],
)
def test_a_slip_finds_its_value_and_another_word_does_not(question, values):
    assert [each.value for each in mentioned(question, TABLES, ())] == values


def test_any_text_can_be_searched_and_a_match_quotes_the_question():
    chance = random.Random(0)
    parts = [*" '\"¿.\n_-ßİﬁ½㎏é\u0301\u0345上😀\0", "DE", "Ireland", "capuccino", " Marie "]
    matches = 0
    for _ in range(500):
        question = "".join(chance.choices(parts, k=chance.randrange(12)))
        for each in mentioned(question, TABLES, ()):
            assert each.words in question
            assert each.value in STORED[each.column]
            matches += 1
    assert matches > 100
