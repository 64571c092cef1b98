"""A small vets' practice with no declared keys, a backup, an empty table and a column to hide."""

MARKUP = "<b>Rex</b>"
CLINIC = f"""
CREATE TABLE pets (id INTEGER PRIMARY KEY, name TEXT, species TEXT, owner_phone TEXT, extras TEXT);
CREATE TABLE visits (id INTEGER PRIMARY KEY, pet_id INTEGER, seen_on DATE, reason TEXT, fee REAL);
CREATE TABLE invoices (id INTEGER PRIMARY KEY, visit_id INTEGER REFERENCES visits (id), state TEXT);
INSERT INTO pets VALUES (1, '{MARKUP}', 'dog', '555-0101', '{{"chip": 1}}'), (2, 'Mog', 'cat', '555-0102', NULL),
    (3, 'Tom', 'cat', '555-0103', '{{"chip": 2}}'), (4, 'Pip', 'cat', '555-0104', '{{"diet": "dry"}}');
INSERT INTO visits VALUES (1, 1, '2021-03-04', 'vaccination', 20.5), (2, 2, '2021-05-06', 'surgery', 310.25),
    (3, 3, '2021-07-08', 'vaccination', 22.5), (4, 4, '2021-09-10', 'surgery', 280),
    (5, 1, '2021-11-12', 'surgery', 150), (6, 2, '2022-01-14', 'vaccination', 24),
    (7, 2, '2022-01-20', 'vaccination', 24);
CREATE TABLE visits_backup AS SELECT * FROM visits UNION ALL SELECT * FROM visits;
"""


def clinic(make_database, **options):
    """The settings of a server with this one datasource."""
    return {"sql_datasources_json": [{"name": "vets", "url": make_database("sqlite", CLINIC).url, **options}]}
