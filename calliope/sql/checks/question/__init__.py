"""Checks that hold a query against its question, by the names and stored values that both use.

They are for a query that is the whole answer. One step of a longer analysis rightly leaves much of the question out.
"""

from calliope.sql.checks import Check
from calliope.sql.checks.question.columns import columns_left_out, stand_ins
from calliope.sql.checks.question.filters import filters_not_asked_for
from calliope.sql.checks.question.shape import groups_not_asked_for, repeated_rows
from calliope.sql.checks.question.shares import fraction_for_percent, share_of_itself
from calliope.sql.checks.question.tables import tables_left_out, tables_not_asked_for
from calliope.sql.checks.question.values import (
    defined_terms_left_out,
    numbers_left_out,
    values_left_out,
    years_left_out,
)

QUESTION_CHECKS: list[Check] = [
    defined_terms_left_out,
    values_left_out,
    years_left_out,
    numbers_left_out,
    filters_not_asked_for,
    tables_left_out,
    tables_not_asked_for,
    columns_left_out,
    stand_ins,
    groups_not_asked_for,
    repeated_rows,
    share_of_itself,
    fraction_for_percent,
]
