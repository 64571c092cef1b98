"""The `demo` datasource: a made-up shop, from a fixed seed, with two years of orders up to the day it is made."""

import random
import sqlite3
from bisect import bisect_right
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import sqlalchemy as sa

from calliope.core.settings import DatasourceSettings

NAME = "demo"
FILE = "demo.db"
DESCRIPTION = "An online shop for coffee, tea and brewing gear"

SEED = 8484
DAYS = 730
CUSTOMERS = 1200
ORDERS = 14_000

SCHEMA = """
CREATE TABLE categories (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL,
    category_id INTEGER NOT NULL REFERENCES categories (id), list_price REAL NOT NULL);
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT NOT NULL, country TEXT NOT NULL,
    signup_date DATE NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers (id),
    order_date DATE NOT NULL, status TEXT NOT NULL, channel TEXT NOT NULL);
CREATE TABLE order_items (id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL REFERENCES orders (id),
    product_id INTEGER NOT NULL REFERENCES products (id), quantity INTEGER NOT NULL, unit_price REAL NOT NULL,
    discount REAL NOT NULL);
CREATE TABLE reviews (id INTEGER PRIMARY KEY, product_id INTEGER NOT NULL REFERENCES products (id),
    customer_id INTEGER NOT NULL REFERENCES customers (id), rating INTEGER NOT NULL, review_date DATE NOT NULL);
CREATE INDEX orders_by_customer ON orders (customer_id);
CREATE INDEX order_items_by_order ON order_items (order_id);
CREATE INDEX order_items_by_product ON order_items (product_id);
"""

DOCUMENTATION = [
    "Net revenue is the sum of quantity * unit_price * (1 - discount) over the order_items of orders whose status is "
    "'completed'. It is in euros.",
    "An order's status is 'completed', 'cancelled' or 'returned'.",
    "An active customer is one who placed an order in the last 90 days.",
    "A review's rating runs from 1 (worst) to 5 (best).",
]

EXAMPLES = {
    "What was the net revenue in each month?": (
        "SELECT strftime('%Y-%m', o.order_date) AS month, "
        "ROUND(SUM(i.quantity * i.unit_price * (1 - i.discount)), 2) AS net_revenue "
        "FROM orders o JOIN order_items i ON i.order_id = o.id WHERE o.status = 'completed' "
        "GROUP BY month ORDER BY month"
    ),
    "Which channels took orders last month?": (
        "SELECT channel, COUNT(*) AS orders FROM orders "
        "WHERE order_date >= date('now', 'start of month', '-1 month') AND order_date < date('now', 'start of month') "
        "GROUP BY channel"
    ),
    "What is the average rating in each category?": (
        "SELECT c.name AS category, ROUND(AVG(r.rating), 2) AS average_rating FROM reviews r "
        "JOIN products p ON p.id = r.product_id JOIN categories c ON c.id = p.category_id GROUP BY c.name"
    ),
}

# Category: its price range and its products.
_RANGE = {
    "Coffee": (8, 19, "House Blend, Espresso Roast, Decaf Blend, Ethiopia Sidamo, Colombia Huila, Sumatra Dark"),
    "Tea": (4, 14, "Earl Grey, Sencha, Masala Chai, Rooibos, Jasmine Pearl, Peppermint, Oolong"),
    "Equipment": (24, 140, "French Press, Hand Grinder, Gooseneck Kettle, Moka Pot, Milk Frother, Kitchen Scale"),
    "Accessories": (3, 22, "Paper Filters, Travel Mug, Glass Teapot, Storage Tin, Stoneware Cup, Tamper"),
    "Snacks": (2, 8, "Almond Biscotti, Shortbread, Dark Chocolate, Ginger Snaps, Honey Waffles"),
}
_CITIES = {
    "Germany": ["Berlin", "München", "Köln"],
    "France": ["Paris", "Lyon"],
    "Spain": ["Madrid", "Málaga"],
    "Italy": ["Milano", "Roma"],
    "Netherlands": ["Amsterdam"],
    "Poland": ["Kraków"],
}


def settings_in(data_dir: Path) -> DatasourceSettings:
    url = sa.URL.create("sqlite", database=str(data_dir / FILE))
    return DatasourceSettings(name=NAME, url=url.render_as_string(), description=DESCRIPTION)


def create_demo(path: Path, today: date) -> None:
    """The file appears whole or not at all."""
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as connection, connection:
        connection.executescript(SCHEMA)
        for table, rows in _make_rows(random.Random(SEED), today).items():
            marks = ", ".join("?" * len(rows[0]))
            connection.executemany(f"INSERT INTO {table} VALUES (NULL, {marks})", rows)
    draft.replace(path)


def _make_rows(rng: random.Random, today: date) -> dict[str, list[tuple[object, ...]]]:
    def day(days_ago: int) -> str:
        return (today - timedelta(days_ago)).isoformat()

    products = [
        (name, category_id, round(rng.uniform(low, high), 1))
        for category_id, (low, high, names) in enumerate(_RANGE.values(), 1)
        for name in names.split(", ")
    ]
    popularity = [rng.uniform(1, 4) / price**0.5 for *_, price in products]
    signed_up = sorted((rng.randrange(30, DAYS * 2) for _ in range(CUSTOMERS)), reverse=True)
    countries = rng.choices(list(_CITIES), [6, 5, 3, 3, 2, 1], k=CUSTOMERS)
    customers = [
        (f"Customer {index + 1:04}", rng.choice(_CITIES[country]), country, day(signed_up[index]))
        for index, country in enumerate(countries)
    ]

    orders: list[tuple[object, ...]] = []
    order_items: list[tuple[object, ...]] = []
    reviews: list[tuple[object, ...]] = []
    # The shop grows: recent days have more orders.
    ages = rng.choices(range(DAYS), [2 - days_ago / DAYS for days_ago in range(DAYS)], k=ORDERS)
    for order_id, days_ago in enumerate(sorted(ages, reverse=True), 1):
        customer_id = rng.randint(1, bisect_right(signed_up, -days_ago, key=lambda age: -age))
        (status,) = rng.choices(["completed", "cancelled", "returned"], [92, 5, 3])
        (channel,) = rng.choices(["web", "app", "phone"], [6, 3, 1])
        orders.append((customer_id, day(days_ago), status, channel))
        for index in sorted(set(rng.choices(range(len(products)), popularity, k=rng.randint(1, 5)))):
            (quantity,) = rng.choices([1, 2, 3, 4, 6], [10, 5, 2, 1, 1])
            order_items.append((order_id, index + 1, quantity, products[index][2], rng.choice([0, 0, 0, 0.1, 0.2])))
            if status == "completed" and rng.random() < 0.08:
                (rating,) = rng.choices([1, 2, 3, 4, 5], [1, 1, 3, 6, 4 + index % 7])
                reviews.append((index + 1, customer_id, rating, day(max(0, days_ago - rng.randint(3, 20)))))
    return {
        "categories": [(name,) for name in _RANGE],
        "products": list(products),
        "customers": list(customers),
        "orders": orders,
        "order_items": order_items,
        "reviews": reviews,
    }
