"""rewrite_question → retrieve_context → generate_sql ⇄ execute_sql → [summarize, generate_chart, generate_followups]

Only a guided model's follow-up is rewritten, and a trained question goes from retrieve_context straight to execute_sql.
The last three run in turn, each only when wanted: a local model serves one call at a time anyway.
"""

from langgraph.graph import END, START, MessagesState, StateGraph

from calliope.agents.sql import extras, nodes
from calliope.agents.sql.state import SqlState
from calliope.runs.context import Context
from calliope.runs.kinds import Graph

DESCRIPTION = "looks up, counts, ranks, totals or charts the records in the database"


def build_sql_agent() -> Graph:
    graph = StateGraph(SqlState, context_schema=Context, input_schema=MessagesState, output_schema=MessagesState)
    graph.add_sequence([nodes.rewrite_question, nodes.retrieve_context])
    on_the_result = (extras.summarize, extras.generate_chart, extras.generate_followups)
    for node in (nodes.generate_sql, nodes.execute_sql, *on_the_result):
        graph.add_node(node)

    graph.add_conditional_edges(START, nodes.first_step, ["rewrite_question", "retrieve_context"])
    graph.add_conditional_edges("retrieve_context", nodes.after_retrieving, ["generate_sql", "execute_sql"])
    graph.add_conditional_edges("generate_sql", nodes.after_generating, ["execute_sql", END])
    graph.add_conditional_edges("execute_sql", nodes.next_step, ["generate_sql", *nodes.EXTRAS, END])
    for index, extra in enumerate(nodes.EXTRAS):
        graph.add_conditional_edges(extra, nodes.next_step, [*nodes.EXTRAS[index + 1 :], END])
    return graph.compile()
