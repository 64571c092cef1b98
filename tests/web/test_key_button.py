from playwright.sync_api import expect


def test_each_user_sees_their_own_conversations(team):
    for user in ("ann", "bob"):
        api = getattr(team, user)
        api.post("/sql/run_sql", sql=f"SELECT '{user}'", session_id=api.new_session())
    for user in ("ann", "bob"):
        expect(team.open(user).locator("#sessions a")).to_have_text([f"SELECT '{user}'"])
