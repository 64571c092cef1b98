import json
import shutil

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from calliope import Client
from calliope.compose import agent, step
from calliope.core.errors import ModelError
from tests.harness import python, sql
from tests.support import missing

RULE = "Leave out test accounts from now on."
NOTES = "Instruction: no test accounts."
MONTHS = "WITH RECURSIVE m(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM m WHERE n < 96) SELECT n, n * 7 AS sold FROM m"
COUNT = "SELECT COUNT(*) AS n FROM customers WHERE last_update LIKE '2026%'"
SECRET = "SELECT name FROM customers WHERE id = 2"


class Talk:
    """A session whose model writes any summary that it is asked for, and otherwise follows the script."""

    def __init__(self, server):
        self.server, self.session, self.summarised, self.summary = server, server.new_session(), [], NOTES

    def say(self, message, agent, *replies, **options):
        left, first = list(replies), len(self.server.model.calls)

        def reply(messages):
            if "Write notes that replace" not in messages[-1].text:
                return left.pop(0)
            self.summarised.append(messages[-1].text)
            self.server.model.script(reply)
            if isinstance(self.summary, Exception):
                raise self.summary
            return self.summary

        self.server.model.script(*[reply] * len(replies))
        self.run = self.server.chat(message, session_id=self.session, agent=agent, **options)
        assert self.run["status"] == "completed", self.run["error"]
        prompts = map(self.server.prompt, range(first, len(self.server.model.calls)))
        return next(prompt for prompt in prompts if "Write notes that replace" not in prompt)

    def query(self, message, query, **options):
        return self.say(message, "sql", sql(query), summarize=False, chart=False, **options)

    def chatter(self, turns):
        for number in range(turns):
            prompt = self.say(
                f"Tell me more, part {number}", "chat", f"Part {number}. " + "There is more to say. " * 25
            )
        return prompt


@pytest.fixture(params=["small", "capable"])
def talk(serve, request):
    return Talk(serve(model_profile=request.param))


@pytest.fixture
def capable(serve):
    return Talk(serve(model_profile="capable"))


@pytest.fixture
def cramped(serve):
    return Talk(serve(model_profile="capable", context_tokens=6000))


def test_a_first_turn_is_told_of_no_conversation(talk):
    assert "conversation so far" not in talk.say("Hello", "chat", "Hello.")


def test_do_b_sees_the_whole_last_answer(talk):
    offer = f"(a) {'Look at the cities. ' * 85}(b) Count who left. (c) {'Look at the notes. ' * 85}".strip()
    talk.say("What could I do?", "chat", offer)
    assert offer in talk.say("Do (b)", "codeact", python("print(1)"), "Done.")


def test_what_happened_there_sees_the_last_results_rows(talk):
    talk.query("Sales by month?", MONTHS)
    prompt = talk.say("What happened there?", "chat", "Month 96 sold 672.")
    assert all(f"\n{month} | {month * 7}\n" in prompt for month in range(1, 97))
    assert talk.run["warnings"] == []


def test_rows_that_do_not_all_fit_say_so(cramped):
    cramped.query("Sales by day?", MONTHS.replace("96", "900"))
    prompt = cramped.say("What happened there?", "chat", "Hm.")
    assert "\n1 | 7\n" in prompt
    assert " of 900 rows" in prompt
    assert "900 | 6300" not in prompt


def test_refresh_the_workbook_sees_the_whole_of_its_code(talk):
    code = "\n".join([*(f"sheet_{letter} = 'the sheet that is called {letter}' * 2" for letter in "abcdefgh" * 7), "1"])
    talk.say("Make the workbook", "codeact", python(code), "Made.")
    talk.say("Thanks", "chat", "You are welcome.")
    assert code in talk.say("Refresh the workbook", "codeact", python("print(1)"), "Done.")


def test_follow_ups_from_sql_to_codeact_keep_the_query_the_year_and_the_rules(talk):
    rule = "A patron is a customer who is not deleted."
    talk.server.post("/rag/train", documentation=rule)
    talk.query("How many patrons in 2026?", COUNT)
    for message in ("And for March?", "Und April?"):
        prompt = talk.say(message, "codeact", python("print(1)"), "Done.")
        for kept in (COUNT, "patrons in 2026", rule, "CREATE TABLE customers"):
            assert kept in prompt


def test_a_follow_up_from_codeact_to_sql_keeps_the_query_the_year_and_the_rules(capable):
    rule = "A patron is a customer who is not deleted."
    capable.server.post("/rag/train", documentation=rule)
    cell = "year = 2026\nprint(query(f\"SELECT COUNT(*) AS n FROM customers WHERE last_update LIKE '{year}%'\"))"
    capable.say("How many patrons in 2026?", "codeact", python(cell), "4.")
    prompt = capable.query("And for March?", "SELECT 1")
    for kept in (COUNT, "patrons in 2026", rule, cell):
        assert kept in prompt


def test_a_querys_assumptions_are_remembered(capable):
    details = json.dumps({"assumptions": ["Deleted customers count too."]})
    capable.say("How many?", "sql", f"{sql(COUNT)}\n```json\n{details}\n```", summarize=False)
    assert "Deleted customers count too." in capable.say("Why so many?", "chat", "Hm.")


def test_a_standing_instruction_outlives_its_turn_a_restart_and_an_archive_but_not_a_reset(cramped, tmp_path):
    server = cramped.server
    cramped.say(RULE, "chat", "I will.")
    cramped.chatter(2)
    assert cramped.summarised == []

    cramped.chatter(12)
    first, *later = cramped.summarised
    assert RULE in first
    assert 1 <= len(later) <= 4
    assert all(NOTES in task and RULE not in task for task in later)

    # These turns are too short to call for another summary.
    cramped.say("Go on", "chat", "Yes.")
    cramped.summarised.clear()
    server.restart()
    assert NOTES in cramped.query("How many?", "SELECT 1")
    with Client(server.url, session_id=cramped.session) as client:
        cramped.session = client.import_session(client.export_session(tmp_path / "talk.zip")).session_id
    assert NOTES in cramped.say("And?", "codeact", "Nothing.")
    assert cramped.summarised == []

    server.post(f"/sessions/{cramped.session}/reset")
    cramped.say("Hello", "chat", "Hello.")
    assert NOTES not in cramped.say("And?", "chat", "Nothing.")


def test_chat_after_a_query_does_not_pay_for_a_summary_each_turn(cramped):
    cramped.query("How many?", COUNT)
    cramped.chatter(16)
    assert 1 <= len(cramped.summarised) <= 4


def test_a_failed_summary_is_told_keeps_the_users_words_and_is_tried_again(cramped):
    cramped.summary = ModelError("model_refused", "Not today.")
    cramped.say(RULE, "chat", "I will.")
    assert RULE in cramped.chatter(7)
    assert [warning["code"] for warning in cramped.run["warnings"]] == ["memory_cut"]

    cramped.summary = NOTES
    assert NOTES in cramped.chatter(1)
    assert RULE in cramped.summarised[-1]
    assert cramped.run["warnings"] == []


def sources(shop_db, **shop):
    other = shutil.copy(shop_db, shop_db.with_name("other.db"))
    return [{"name": "shop", "url": f"sqlite:///{shop_db}", **shop}, {"name": "other", "url": f"sqlite:///{other}"}]


def test_a_private_datasources_rows_and_errors_are_not_remembered(serve, shop_db):
    talk = Talk(serve(model_profile="capable", sql_datasources_json=sources(shop_db, private=True)[:1]))
    talk.query("Who?", SECRET)
    assert "Neil" in talk.run["answer"]
    talk.server.model.script(*[sql("SELECT json_extract('{}', name) FROM customers WHERE id = 2")] * 3)
    assert "Neil" in talk.server.chat("Again", session_id=talk.session, agent="sql")["answer"]

    assert SECRET in talk.say("And?", "chat", "Hm.")
    talk.say("And?", "codeact", "Hm.")
    assert not any("Neil" in talk.server.prompt(call) for call in range(len(talk.server.model.calls)))


@pytest.mark.parametrize("change", ["private", "revoked"])
def test_what_a_model_may_no_longer_see_leaves_the_turns_and_the_summary(serve, shop_db, change):
    key = {"user": "a", "key": "a-0123456789abcdef0123"}
    shared = {"api_keys_json": [key], "code_approval": "auto", "sql_datasources_json": sources(shop_db)}
    server = serve(model_profile="capable", context_tokens=6000, **shared)
    server.http.headers["Authorization"] = f"Bearer {key['key']}"
    if server.get("/health")["sandbox"]["mode"] == "none":
        missing("no sandbox works here")
    talk = Talk(server)
    talk.summary = "It was Wanda."
    talk.say("Who?", "codeact", python(f"print(query({SECRET!r}, 'shop'))"), "It was Wanda.", datasource="shop")
    assert "Wanda" in talk.chatter(7)
    talk.query("Who else?", "SELECT 'Wan' || 'da' AS name", datasource="shop")

    if change == "private":
        server.restart(sql_datasources_json=sources(shop_db, private=True))
    else:
        server.restart(api_keys_json=[key | {"datasources": ["other"]}])
    server.http.headers["Authorization"] = f"Bearer {key['key']}"
    talk.summary, first = NOTES, len(server.model.calls)
    talk.say("And?", "chat", "Hm.")
    talk.say("And?", "codeact", "Hm.")
    assert not any("Wanda" in server.prompt(call) for call in range(first, len(server.model.calls)))


def test_an_answers_details_pass_through_a_users_graph_and_a_cached_step(serve):
    def register(registry):
        graph = StateGraph(MessagesState).add_node("ask", step("sql")).add_edge(START, "ask")
        registry.add_agent("wrapped", graph, description="asks")
        registry.add_agent("cached", step(agent(), cache=True), description="talks")

    talk = Talk(serve(register, model_profile="capable"))
    talk.say("How many?", "wrapped", sql(COUNT), summarize=False)
    assert "n: 4" in talk.say("So?", "cached", "Few.")
    assert f"SQL, on shop: {COUNT}" in talk.say("And?", "chat", "Hm.")
