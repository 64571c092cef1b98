import pytest
from hypothesis import given
from hypothesis import strategies as st

from calliope.runs.figures import unverified_figures


@pytest.mark.parametrize(
    ("answer", "evidence"),
    [
        ("€120.4k, 120,4 Tsd. €, 120,4 k€, 0.12M, 12万, 1.2 lakh, about 120,000", "120412.5"),
        ("120.412,50 € or 120 412,5 or 120'412.50 or 1,20,412.5 or 120\u202f413", "120412.5"),
        ("62,96 or 63 or 63.0", "62.9612"),
        ("It is 1,234.57.", "1234.5678"),
        ("About 12.5% or 12,5 Prozent or %12,5 or 12.5 pp or 1250 bps", "0.125"),
        ("1.2 million, 1,2 Mio., 1,2 millones, 1,2 млн, $1.2m", "1234567"),
        ("3.4bn, 3,4 Mrd., 3,4 milliards, 34亿", "3.41e+09"),
        ("10–12%, or 1.2 to 1.5 million", "0.1 0.12 1210000 1490000"),
        ("p < 0.001, p<0,001, n > 1,000", "3.2e-07 4211"),
        ("significant at the 5% level (95% interval)", "from scipy import stats"),
        ("It is 0.00012, 1.2e-4 or 1.2 × 10^-4", "1.2e-04"),
        ("It fell by 4.5%", "-4.52"),
        ("1. Tea: 40\n**2. Cups**: 7\n### 3) More\n| 4 | 40 |", "Tea 40 Cups 7"),
        ("On 2026-03-31, 31.03.2026, March 30, 29 Mar, the 28th, 27. März 2026, 26 de marzo de 2026, 3月25日", ""),
        ("In Q3 2025 at 14:30", ""),
        ("12 and 345", "12,345"),
        ("In week 12 345 orders; ids 1,2,3", "12\n345\n1\n2\n3"),
        ("120000", "Is it over 120k?"),
        ("[The table](#table-9f3e77) of\n```sql\nSELECT a FROM t LIMIT 10\n```", ""),
    ],
)
def test_a_figure_that_was_shown_may_be_told_in_any_usual_way(answer, evidence):
    assert unverified_figures(answer, evidence) == []


@pytest.mark.parametrize(
    ("answer", "evidence", "unverified"),
    [
        ("It is 1,234.7.", "1234.5678", ["1,234.7"]),
        ("There are 12 of them", "0.12", ["12"]),
        ("€120.9k, or 120.4 million, or 120 orders", "120412.5", ["120.9", "120.4", "120"]),
        ("62,96", "62 96", ["62,96"]),
        ("About 130,000, or 100,000", "120412.5", ["130,000", "100,000"]),
        ("p < 0.001", "0.03", ["0.001"]),
        ("> 500 were lost", "700", ["500"]),
        ("It rose by 5% to €2019", "7", ["5", "2019"]),
        ("In March 45.5% left", "", ["45.5"]),
        ("35.", "", ["35"]),
        ("3,000 customers paid €45.000", "3 rows 45", ["3,000", "45.000"]),
        ("We sold 2019 units, and in 2024 less", "2025", ["2019"]),
    ],
)
def test_a_figure_that_nothing_rounds_to_is_flagged(answer, evidence, unverified):
    assert unverified_figures(answer, evidence) == unverified


@given(
    st.floats(1000, 1e10),
    st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]),
    st.sampled_from([(1, " €"), (1e3, "k"), (1e3, " Tsd."), (1e6, " million"), (1e6, " Mio."), (1e4, "万")]),
    st.integers(0, 2),
)
def test_any_way_of_writing_a_number_verifies_it_and_no_other(value, marks, unit, places):
    scale, word = unit
    told = f"{value / scale:,.{places}f}".translate(str.maketrans(",.", marks))
    assert unverified_figures(f"It was {told}{word}", f"total {value!r}") == []
    if value / scale >= 10:
        assert unverified_figures(f"It was €{told}{word}", f"total {value * 1.7:.6e}") == [told]


@given(st.lists(st.sampled_from([*"0019.,' e-<%k٣²\n", "9" * 400, "0" * 400, "×10^"])).map("".join))
def test_no_text_breaks_the_check(text):
    assert all(figure in text for figure in unverified_figures(text, "7"))
