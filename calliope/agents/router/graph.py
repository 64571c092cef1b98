"""router ─┬─ one node for each registered agent
└─ chat: a plain answer, with no query or cell
"""

from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START, MessagesState, StateGraph

from calliope.agents.conversation import CHAT
from calliope.agents.router.nodes import chat, route
from calliope.compose.context import Context
from calliope.compose.registry import Agent, Graph


def build_router(agents: Mapping[str, Agent], checkpointer: BaseCheckpointSaver[Any]) -> Graph:
    graph = StateGraph(MessagesState, context_schema=Context)
    graph.add_node("router", route, destinations=(*agents, CHAT))
    graph.add_node(CHAT, chat)
    for agent in agents.values():
        graph.add_node(agent.name, agent.graph)
    graph.add_edge(START, "router")
    return graph.compile(checkpointer)
