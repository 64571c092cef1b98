import io

import nbformat
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from calliope import Client
from calliope.core.markdown import inert_markdown, markdown_as_html, text_as_markdown
from tests.harness import python, sql
from tests.notebooks.jupyter import code_cells, printed, run_notebook, shown

PLOTLY = "application/vnd.plotly.v1+json"


def workbook(**sheets):
    with pd.ExcelWriter(file := io.BytesIO()) as writer:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
    return file.getvalue()


def test_an_exported_session_reruns_with_no_server_and_gives_the_same_numbers(server, shop_db, tmp_path):
    client = Client(server.url)
    client.train(definition={"name": "tea", "sql": """SELECT * FROM "order" WHERE "group" = 'tea'"""})
    by_city = 'SELECT city, COUNT(*) AS "n" FROM customers GROUP BY city'
    server.model.script(sql(by_city), "Three cities.", '{"kind": "bar", "x": "city", "y": ["n"]}')
    client.chat("Customers by <b>city</b>", agent="sql", chart=True)
    client.execute("sql_result['n'] *= 10\nprint(sql_result.n.sum())")
    client.run_sql("SELECT id FROM customers WHERE id IN :ids", params={"ids": [2, 4]}, session_id=client.session_id)
    client.execute("print(sql_result.id.sum(), len(query('SELECT * FROM tea')))")

    server.upload(client.session_id, "costs.csv", b"cost;day\n1.250;03/04/2026\n", options='{"decimal": ","}')
    server.upload(client.session_id, "plan.xlsx", workbook(Jan={"a": [1]}, Feb={"a": [2]}))
    half_done = python("double = costs.cost * 2\nprint(no_such_name)")
    server.model.script(half_done, python("print(double.sum() + plan_feb.a.sum())"), "It is 2502.")
    client.chat("Double it", agent="codeact")
    client.execute("write_file('/data/costs.csv', 'cost\\n7\\n')\nprint(load_table('costs.csv').cost.sum())")
    client.execute("open('log.txt', 'a').write('x')\nprint(read_file('log.txt'))\nplt.plot([1, 2]);")
    client.execute("print(len('/data'))\nfig = px.bar(x=[1], y=[2])")
    client.execute("1 / 0", check=False)

    path = client.export_notebook(tmp_path / "out")
    server.stop()
    exported = nbformat.read(path, 4)
    text, cells = path.read_text(encoding="utf-8"), code_cells(exported)
    assert printed(cells) == "40\n6 2\n2502\n7\nx\n5\n"
    assert [each in text for each in ("no_such_name", "1 / 0", str(shop_db), "<b>")] == [False] * 4
    assert (len(shown(cells, PLOTLY)), len(shown(cells, "image/png")), "It is 2502." in text) == (2, 1, True)

    (tmp_path / ".env").write_text("""SQL_DATASOURCES_JSON='[{"name": "shop", "url": "sqlite:///shop.db"}]'""")
    rerun = code_cells(run_notebook(nbformat.read(path, 4), path.parent))
    assert printed(rerun) == printed(cells)
    assert shown(rerun, PLOTLY)[0]["data"][0]["x"] == shown(cells, PLOTLY)[0]["data"][0]["x"]
    assert (len(shown(rerun, PLOTLY)), len(shown(rerun, "image/png"))) == (2, 1)


def test_a_notebook_never_lands_on_the_users_files(server, tmp_path):
    with pytest.raises(FileExistsError, match="new or empty folder"):
        Client(server.url).export_notebook(tmp_path)


PIECES = [
    "<img src=x>",
    "<",
    ">",
    "!",
    "[",
    "]",
    "(",
    ")",
    ":",
    "http://a.invalid/",
    "a",
    " ",
    "\n",
    "`",
    "\\",
    "*",
    "&lt;",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_no_text_becomes_an_image_a_link_or_a_tag(text):
    pages = [markdown_as_html(text), *(MarkdownIt().render(safe(text)) for safe in (inert_markdown, text_as_markdown))]
    assert not any(tag in page for page in pages for tag in ("<img", "<a"))
