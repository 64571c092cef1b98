"""Checks look for the mistakes that let a query run and be wrong. `sql/settling.py` settles what they doubt."""

from collections.abc import Callable, Iterator

from calliope.sql.checks.coverage import beyond_the_data
from calliope.sql.checks.dates import day_against_moment, time_in_another_form
from calliope.sql.checks.division import whole_division
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.groups import doubt_groups
from calliope.sql.checks.habits import usual_condition_left_out
from calliope.sql.checks.joins import doubt_joins
from calliope.sql.checks.nulls import null_in_a_list, null_left_out, null_ranked_first
from calliope.sql.checks.periods import period_without_year
from calliope.sql.checks.slips import any_row_of_a_group, compared_with_itself, unlike_sets
from calliope.sql.checks.stored_text import kept_as_text
from calliope.sql.checks.subject import Subject
from calliope.sql.checks.ties import cut_ties, tie_beside_an_extreme
from calliope.sql.checks.values import doubt_values

Check = Callable[[Subject], Iterator[Doubt]]


# In order: which rows are read, how they are joined, what is computed of them, and last how that is ranked.
CHECKS: list[Check] = [
    compared_with_itself,
    unlike_sets,
    any_row_of_a_group,
    null_in_a_list,
    day_against_moment,
    time_in_another_form,
    doubt_values,
    doubt_joins,
    usual_condition_left_out,
    null_left_out,
    doubt_groups,
    kept_as_text,
    whole_division,
    period_without_year,
    null_ranked_first,
    cut_ties,
    tie_beside_an_extreme,
]

# A query that was compiled from metrics can go wrong only in what was asked of it.
CHECKS_OF_COMPILED: list[Check] = [day_against_moment, doubt_values, null_ranked_first, cut_ties, beyond_the_data]
