"""A vet's practice, whose team leaves out voided visits, no-shows and its demo owners."""

SCRIPT = """
CREATE TABLE owners (id INT PRIMARY KEY, town VARCHAR(20), is_demo CHAR(1));
CREATE TABLE vets (id INT PRIMARY KEY, vet_name VARCHAR(20));
CREATE TABLE visits (id INT PRIMARY KEY, owner_id INT, vet_id INT, seen_on DATE, state VARCHAR(9), voided INT, fee INT);
CREATE TABLE doses (dose_id INT PRIMARY KEY, visit_id INT, drug VARCHAR(9), ml INT);
CREATE TABLE shifts (vet_id INT, ward VARCHAR(9), first_day DATE, last_day DATE);
CREATE VIEW real_visits AS SELECT v.id, v.fee FROM visits v LEFT JOIN owners o ON o.id = v.owner_id
  WHERE v.voided = 0 AND v.state IN ('seen', 'billed') AND COALESCE(o.is_demo, 'N') = 'N';
INSERT INTO owners VALUES (1, 'Ayr', 'N'), (2, 'Ayr', 'Y'), (3, 'Oban', 'N'), (4, 'Wick', 'N');
INSERT INTO vets VALUES (1, 'north'), (2, 'south'), (3, 'east');
INSERT INTO visits VALUES (1, 1, 1, '2024-03-01', 'seen', 0, 1), (2, 3, 1, '2025-03-01', 'billed', 0, 2),
  (3, NULL, NULL, '2025-04-01', 'seen', 0, 4), (4, 2, 2, '2025-04-02', 'seen', 0, 8),
  (5, 4, 3, '2025-04-03', 'seen', 1, 16), (6, 1, 1, '2025-04-04', 'no-show', 0, 32);
INSERT INTO doses VALUES (1, 1, 'a', 1), (2, 1, ' a', 2), (3, 3, 'b', 4), (4, 4, 'a', 8), (5, 5, 'b', 16);
INSERT INTO shifts VALUES (1, 'cats', '2025-01-01', '2025-12-31');
"""
VISITS = "visits v LEFT JOIN owners o ON o.id = v.owner_id"
REAL = "v.voided = 0 AND v.state IN ('seen', 'billed') AND COALESCE(o.is_demo, 'N') <> 'Y'"
SAVED = {
    "Takings by vet, 2025": f"SELECT t.vet_name, SUM(v.fee) AS takings FROM {VISITS} JOIN vets t ON t.id = v.vet_id "
    f"WHERE {REAL} AND v.seen_on >= '2025-01-01' AND v.seen_on < '2026-01-01' GROUP BY t.vet_name",
    "Longest bills": f"SELECT v.id, v.fee FROM {VISITS} WHERE {REAL} ORDER BY v.fee DESC LIMIT 3",
    "Millilitres given by drug": f"SELECT TRIM(d.drug) AS drug, SUM(d.ml) AS millilitres FROM {VISITS} "
    f"JOIN doses d ON d.visit_id = v.id WHERE {REAL} GROUP BY 1",
    "Owners seen": "WITH kept AS (SELECT * FROM visits WHERE voided <> 1 AND state IN ('billed', 'seen')) "
    "SELECT DISTINCT owners.id FROM kept, owners WHERE owners.id = kept.owner_id AND is_demo = 'N'",
}
