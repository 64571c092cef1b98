def test_a_query_that_no_check_doubts_costs_no_query(settled, shop_db):
    outcome = settled(f"sqlite:///{shop_db}")("SELECT COUNT(*) FROM customers WHERE id > 1")
    assert (outcome.rows, outcome.queries, outcome.is_quiet) == ([(3,)], [], True)
