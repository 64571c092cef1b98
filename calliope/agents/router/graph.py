"""router → a registered agent, a stored one, or chat (a plain answer, with no query or cell)

Then, where they are called for: (propose a rule) → (put in format)
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import Runtime

from calliope.agents.router.correcting import may_be_a_correction, propose_rule
from calliope.agents.router.nodes import STORED, chat, format_answer, route, stored_agent
from calliope.knowledge.store import TrainingStore
from calliope.runs.context import Context
from calliope.runs.kinds import Agent, Graph, RunState
from calliope.sessions.conversation import CHAT

PROPOSE, FORMAT = "propose a rule", "put in format"  # No agent's name has a space.


def build_router(agents: Mapping[str, Agent], checkpointer: BaseCheckpointSaver[Any], training: TrainingStore) -> Graph:
    graph = StateGraph(RunState, context_schema=Context)
    graph.add_node("router", route, destinations=(*agents, STORED, CHAT))
    graph.add_node(CHAT, chat)
    graph.add_node(STORED, stored_agent)
    for agent in agents.values():
        graph.add_node(agent.name, agent.graph)
    graph.add_node(PROPOSE, partial(propose_rule, training))
    graph.add_node(FORMAT, format_answer)
    graph.add_edge(START, "router")
    for name in (*agents, STORED, CHAT):
        graph.add_conditional_edges(name, _after_answering, [PROPOSE, FORMAT, END])
    graph.add_conditional_edges(PROPOSE, _last_step, [FORMAT, END])
    return graph.compile(checkpointer)


def _after_answering(state: MessagesState, runtime: Runtime[Context]) -> str:
    return PROPOSE if may_be_a_correction(state, runtime.context) else _last_step(state, runtime)


def _last_step(state: MessagesState, runtime: Runtime[Context]) -> str:
    is_answer = not getattr(state["messages"][-1], "tool_calls", None)
    return FORMAT if runtime.context.options.response_format and is_answer else END
