"""The program reads a question as a request for metrics rightly, or not at all."""

from datetime import date

import pytest

from calliope.core.training import TrainingItem
from calliope.knowledge.asking.reader import QuestionReader
from calliope.knowledge.corpus import Corpus
from calliope.sql.profiles.files import ProfileFiles
from calliope.sql.profiles.profiler import Profiler

GARAGE = """
CREATE TABLE buyers (id INT PRIMARY KEY, name TEXT, country TEXT, town TEXT, segment TEXT);
CREATE TABLE cars (id INT PRIMARY KEY, name TEXT, category TEXT, wear TEXT);
CREATE TABLE leases (id INT PRIMARY KEY, buyer_id INT REFERENCES buyers (id), car_id INT REFERENCES cars (id),
  signed_on DATE, returned_on DATE, billing TEXT, offer TEXT, price_usd INT, refund_amount INT, miles INT,
  ctry TEXT);
INSERT INTO buyers VALUES (1, 'Rose', 'US', 'Reno', 'Business'), (2, 'Ada', 'IT', 'Pisa', 'Private'),
  (3, 'Bo', 'US', 'Waco', 'Private');
INSERT INTO cars VALUES (1, 'Comet', 'van', 'used'), (2, 'Dart', 'van', 'mint');
INSERT INTO leases VALUES (1, 1, 1, '2024-03-01', '2025-03-01', 'monthly', 'discount', 10, 1, 5, 'x'),
  (2, 2, 2, '2025-03-01', NULL, 'upfront', NULL, 20, 0, 6, 'x'),
  (3, 3, 2, '2025-04-01', NULL, 'upfront', NULL, 30, 0, 7, 'y');
"""
METRICS = {
    "leases": ("COUNT(*)", "signed_on"),
    "revenue": ("SUM(price_usd)", "signed_on"),
    "takings_usd": ("SUM(2 * price_usd)", "signed_on"),
    "lease_revenue": ("SUM(price_usd - refund_amount)", "signed_on"),
    "refunds": ("SUM(refund_amount)", "signed_on"),
    "miles": ("SUM(miles)", "returned_on"),
    "loyal_buyers": ("COUNT(DISTINCT CASE WHEN miles > 6 THEN buyer_id END)", "signed_on"),
}
READ = {
    "Revenue in the US": {"where": ["buyers.country = 'US'"]},
    "Takings USD in US dollars": {"metrics": ["takings_usd"]},
    "Revenue by category": {"group_by": ["cars.category"]},
    "How high was revenue in IT?": {"where": ["buyers.country = 'IT'"]},
    "Revenue for Business 2025": {"where": ["buyers.segment = 'Business'"], "period": "2025"},
    "Revenue with monthly billing": {"where": ["leases.billing = 'monthly'"]},
    "Revenue by car and category": {"group_by": ["cars.name", "cars.category"]},
    "Revenue by town, highest first": {"group_by": ["buyers.town"], "order_by": ["-revenue"]},
    "Revenue by town descending": {"group_by": ["buyers.town"], "order_by": ["-revenue"]},
    "Which town had the highest revenue?": {
        "group_by": ["buyers.town"],
        "where": ["buyers.town IS NOT NULL"],
        "order_by": ["-revenue"],
        "limit": 1,
    },
    "Revenue in Reno and Pisa": {"group_by": ["buyers.town"], "where": ["buyers.town IN ('Reno', 'Pisa')"]},
    "Private revenue in Pisa": {"where": ["buyers.segment = 'Private'", "buyers.town = 'Pisa'"]},
    "Revenue from Private buyers": {"where": ["buyers.segment = 'Private'"]},
    "Revenue this year": {"period": "this year"},
    "Revenue since March 2025": {"period": "2025-03..today"},
    "Revenue 2023-2025": {"period": "2023..2025"},
    "Revenue from March 2024 to May 2025": {"period": "2024-03..2025-05"},
    "Revenue in Q2 2025 against the previous quarter": {"period": "2025-Q2", "compare": "period_before"},
    "Revenue in 2025 against the previous year": {"period": "2025", "compare": "year_before"},
    "By what % did revenue fall from 2024 to 2025?": {"period": "2025", "compare": "year_before"},
    "Year-on-year growth in revenue for each month from January to June 2025": {
        "group_by": ["month"],
        "period": "2025-01..2025-06",
        "compare": "year_before",
    },
    "What was the value of leases?": {"metrics": ["lease_revenue"]},
    "Leases and revenue": {"metrics": ["leases", "revenue"]},
    "How many leases were signed?": {"metrics": ["leases"]},
    "How many miles were returned in 2025?": {"metrics": ["miles"], "period": "2025"},
}
NOT_READ = [
    "Revenue in the us",
    "Revenue from used",
    "How many used leases are there?",
    "Revenue for Rose in 2025 vs 2024",
    "Monthly revenue",  # or that of monthly billing
    "Leases with no discount",
    "How many large leases were there?",
    "What was the value of loyal buyers in 2025?",
    "How many refunds were there?",
    "How many Reno leases had miles?",
    "What % of leases were in Reno?",
    "Percentage of leases in Reno in 2025 vs 2024",
    "Top 10% of buyers by revenue",
    "Which town had the largest lease?",
    "Which town had the highest refund?",
    "Top 5 loyal buyers by revenue",
    "Which month had the most leases in Reno and Pisa?",
    "Leases from Reno to Pisa",
    "Revenue for Business and Pisa",
    "Revenue in Reno and in total",
    "How many Private buyers had leases?",
    "Leases for each Private buyer",
    "Revenue growth since 2024",
    "Year-on-year growth in revenue from 2024 to 2025",
    "Revenue through March 2025",
    "Leases as of 31 March 2025",
    "Revenue from 2024 on",
    "Revenue from 1 March 2025",
    "Revenue in 2023, 2025",
    "Revenue in fall 2025 vs 2024",
    "Revenue in Q2 2025 against the previous month",
    "Revenue by month in Q2 2025 vs Q1 2025",
    "How many miles were returned?",  # Some rows have no such date.
]


@pytest.fixture
def read(make_database, open_source, tmp_path):
    source = open_source(make_database("sqlite", GARAGE).url)
    (profiler := Profiler(source, ProfileFiles(tmp_path, source), 60)).update(source.tables())
    items = [
        TrainingItem(kind="metric", datasource="shop", name=name, content=sql, details={"table": "leases", "time": at})
        for name, (sql, at) in METRICS.items()
    ]
    items.append(TrainingItem(kind="column", datasource="shop", name="leases.ctry", content="Country"))
    corpus = Corpus({source: source.tables()}, items, {"shop": {}})
    reader = QuestionReader(
        corpus.metrics(source, {}),
        corpus.schemas["shop"],
        profiler.index,
        date(2026, 1, 15),
        source.dialect,
        likeness=lambda _, others: [0.0] * len(others),
        pick=lambda _, options: next(iter(options)),  # A small model seldom picks none.
    )
    return lambda question: (query := reader.read(question)) and query.model_dump(exclude_defaults=True)


def test_no_word_of_a_question_is_lost(read):
    expected = {question: {"metrics": ["revenue"]} | fields for question, fields in READ.items()}
    assert {question: read(question) for question in READ} == expected


def test_a_question_that_may_mean_something_else_is_not_read(read):
    assert {question: found for question in NOT_READ if (found := read(question))} == {}
