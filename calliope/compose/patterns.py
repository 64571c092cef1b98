"""Ways to put agents together. Each takes agents and gives one, so they nest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.errors import GraphInterrupt
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from calliope.compose.tool_agent import agent as new_agent
from calliope.core.errors import CalliopeError, StartupError
from calliope.core.runs import PlanStep
from calliope.runs.context import CONCURRENCY, Context
from calliope.runs.delegation import answer_of, as_graph, ask_all, start_step, workflow
from calliope.runs.kinds import AgentLike, Graph
from calliope.runs.output import Schema, object_of
from calliope.runs.reply_cache import ReplyCache

TEXT: Schema = {"type": "string"}
JUDGEMENT = object_of(feedback=TEXT, accepted={"type": "boolean"})


def step(agent: AgentLike, prompt: str = "{input}", *, cache: bool = False) -> Graph:
    """Asks `agent` in other words: `{input}` is what it would have been asked, and `{message}` the user's message.

    With `cache`, a call that the model has answered before, for the same model and prompt, is not made again.
    """
    inner = as_graph(agent)

    def run(messages: list[AnyMessage], context: Context) -> AIMessage:
        values = {"input": str(messages[-1].text), "message": context.message}
        worded = re.sub(r"\{(input|message)\}", lambda found: values[found[1]], prompt)
        request = messages if prompt == "{input}" else worded
        if not cache or context.options.held_out:
            return answer_of(context, inner, request)
        replies = ReplyCache(context.resources.replies, context.principal)
        try:
            answer = answer_of(replace(context, cache=replies), inner, request)
        except GraphInterrupt:  # A pause is no failure, and this cache will not see the run again.
            replies.keep()
            raise
        replies.keep()
        return answer

    return workflow(inner.get_name(), run)


def chain(first: AgentLike, *rest: AgentLike) -> Graph:
    """Each agent is given the answer of the one before."""
    head, *tail = map(as_graph, (first, *rest))

    def run(messages: list[AnyMessage], context: Context) -> Any:
        answer = context.ask(head, messages)
        for each in tail:
            answer = context.ask(each, answer)
        return answer

    return workflow("chain", run)


def route(routes: Mapping[str, AgentLike], *, by: AgentLike | None = None) -> Graph:
    """One agent answers. Each key says what its agent is for; the model picks one, or `by` answers with one."""
    agents = _graphs("route", routes)

    def run(messages: list[AnyMessage], context: Context) -> Any:
        if by is None:
            schema = object_of(route=TEXT | {"enum": list(agents)})
            chosen = _decide(context, None, "route", messages, schema, routes=agents)["route"]
        elif (chosen := context.ask(by, messages).strip()) not in agents:
            raise CalliopeError("no_route", f"{chosen[:80]!r} is no route. The routes are: {', '.join(agents)}.")
        return answer_of(context, agents[chosen], messages)

    return workflow("route", run)


def parallel(branches: Mapping[str, AgentLike], *, concurrency: int = CONCURRENCY) -> Graph:
    """All agents are given the request. The answer has a section for each, headed by its key."""
    agents = _graphs("parallel", branches)

    def run(messages: list[AnyMessage], context: Context) -> str:
        answers = ask_all(context, [(each, messages, name) for name, each in agents.items()], concurrency, None)
        return _sections(list(agents), answers)

    return workflow("parallel", run)


def refine(writer: AgentLike, judge: AgentLike, *, max_rounds: int = 3) -> Graph:
    """Evaluator-optimizer. `judge` is an agent, or a function of the draft that gives True or what to change."""
    if max_rounds < 1:
        raise StartupError("refine: max_rounds must be 1 or more")

    def objection(context: Context, messages: list[AnyMessage], draft: str) -> str | None:
        if isinstance(judge, str | Pregel | StateGraph):
            judged = _decide(context, judge, "judge", messages[-1:], JUDGEMENT, draft=draft)
            return None if judged["accepted"] else judged["feedback"] or "It was not accepted."

        def check() -> str | None:
            verdict = judge(draft)
            return None if verdict in (True,) else str(verdict or "It was not accepted.")

        feedback: str | None = start_step("judge", check, draft).result()
        return feedback

    def run(messages: list[AnyMessage], context: Context) -> Any:
        request = messages
        for _ in range(max_rounds):
            draft = context.ask(writer, request)
            if (feedback := objection(context, messages, draft)) is None:
                return draft
            revise = _render(context, "revise", messages, feedback=feedback)
            request = [*messages, AIMessage(draft), HumanMessage(revise)]
        context.report.warning("not_accepted", f"After {max_rounds} drafts, the judge still objects: {feedback}")
        return draft

    return workflow("refine", run)


def orchestrate(
    workers: Mapping[str, AgentLike],
    *,
    planner: AgentLike | None = None,
    writer: AgentLike | None = None,
    max_tasks: int = 6,
    concurrency: int = CONCURRENCY,
) -> Graph:
    """`planner` splits the request into tasks, the workers do them at once, and `writer` answers from the results."""
    agents = _graphs("orchestrate", workers)
    schema = object_of(tasks=_list_of(object_of(task=TEXT, worker=TEXT | {"enum": list(agents)}), max_tasks))

    def run(messages: list[AnyMessage], context: Context) -> Any:
        tasks = _decide(context, planner, "split", messages, schema, workers=agents, most=max_tasks)["tasks"]
        results = ask_all(context, [(agents[each["worker"]], each["task"], None) for each in tasks], concurrency, None)
        return _conclude(context, writer, messages, _sections([each["task"] for each in tasks], results))

    return workflow("orchestrate", run)


def plan_and_execute(
    executor: AgentLike, *, planner: AgentLike | None = None, writer: AgentLike | None = None, max_steps: int = 6
) -> Graph:
    """`planner` lists the steps, `executor` does each in turn with the earlier ones in view, and `writer` answers."""
    schema = object_of(steps=_list_of(TEXT, max_steps))

    def run(messages: list[AnyMessage], context: Context) -> Any:
        steps = _decide(context, planner, "plan", messages, schema, most=max_steps)["steps"]
        done: list[AnyMessage] = []
        for number, each in enumerate(steps):
            context.report.plan(PlanStep(step=text, done=place < number) for place, text in enumerate(steps))
            done.append(HumanMessage(each))
            done.append(AIMessage(context.ask(executor, done)))
        context.report.plan(PlanStep(step=text, done=True) for text in steps)
        return _conclude(context, writer, messages, _sections(steps, [result.text for result in done[1::2]]))

    return workflow("plan_and_execute", run)


def _graphs(pattern: str, agents: Mapping[str, AgentLike]) -> dict[str, Graph]:
    if not (isinstance(agents, Mapping) and agents):
        raise StartupError(f'{pattern} takes a dictionary of agents, such as {{"figures from the database": "sql"}}')
    return {key: as_graph(each) for key, each in agents.items()}


@cache
def _plain_model() -> Graph:
    return new_agent()


def _render(context: Context, template: str, messages: list[AnyMessage], **values: Any) -> str:
    return context.resources.prompts.render(f"compose/{template}", request=messages[-1].text, **values)


def _decide(
    context: Context, who: AgentLike | None, template: str, messages: list[AnyMessage], schema: Schema, **values: Any
) -> Any:
    request = [*messages[:-1], HumanMessage(_render(context, template, messages, **values))]
    return context.ask(who or _plain_model(), request, response_format=schema, name=template)


def _conclude(context: Context, writer: AgentLike | None, messages: list[AnyMessage], results: str) -> Any:
    return context.ask(
        writer or _plain_model(), _render(context, "conclude", messages, results=results), name="conclude"
    )


def _list_of(items: Schema, most: int) -> Schema:
    return {"type": "array", "items": items, "minItems": 1, "maxItems": most}


def _sections(headings: Sequence[str], texts: Sequence[str]) -> str:
    return "\n\n".join(f"## {heading}\n\n{text}" for heading, text in zip(headings, texts, strict=True))
