"""What a `config.py` extends Calliope with. docs/composing.md is its manual."""

from calliope.compose.loop import Loop
from calliope.compose.patterns import chain, orchestrate, parallel, plan_and_execute, refine, route, step
from calliope.compose.registry import Registry
from calliope.compose.run_model import RunModel
from calliope.compose.tool_agent import agent
from calliope.core.settings import Settings
from calliope.runs.context import Context

__all__ = [
    "Context",
    "Loop",
    "Registry",
    "RunModel",
    "Settings",
    "agent",
    "chain",
    "orchestrate",
    "parallel",
    "plan_and_execute",
    "refine",
    "route",
    "step",
]
