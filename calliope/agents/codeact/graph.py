"""planner → call_model → (approve) → execute_code → reflector ─┬─ the next cell, to approve or execute_code
                                                             ├─ call_model, after a mistake
                                                             └─ the answer

Each node names its successor in the `Command` that it returns.
"""

from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START, MessagesState, StateGraph

from calliope.agents.codeact import nodes
from calliope.agents.codeact.running import execute_own_code
from calliope.agents.codeact.state import CodeActState, OwnCellState
from calliope.runs.context import Context
from calliope.runs.kinds import Graph

DESCRIPTION = "runs Python on uploaded files, an earlier result, or two databases; statistics, models and calculations"


def build_codeact_agent() -> Graph:
    graph = StateGraph(CodeActState, context_schema=Context, input_schema=MessagesState, output_schema=MessagesState)
    for node in (nodes.planner, nodes.call_model, nodes.approve, nodes.execute_code, nodes.reflector):
        graph.add_node(node)
    graph.add_edge(START, "planner")
    return graph.compile()


def build_cell_runner(checkpointer: BaseCheckpointSaver[Any]) -> Graph:
    """Runs the user's own cell, with no model."""
    graph = StateGraph(OwnCellState, context_schema=Context)
    graph.add_node("execute_code", execute_own_code)
    graph.add_edge(START, "execute_code")
    return graph.compile(checkpointer)
