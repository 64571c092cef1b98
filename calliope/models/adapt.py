"""Rewrites a call into one that its model can take."""

from dataclasses import replace

from calliope.models import json_tools
from calliope.models.messages import add_to_user_turn, as_json, text_block
from calliope.models.prompts import Prompts
from calliope.models.served import Call, ServedModel
from calliope.models.tool_calls import with_valid_calls
from calliope.models.tool_text import as_text


def needs_json_tools(call: Call, served: ServedModel) -> bool:
    if call.tool_choice == "none":
        return False
    return not served.calls_tools or (call.tool_choice != "auto" and not served.forces_tools)


def adapt(call: Call, served: ServedModel, prompts: Prompts) -> Call:
    if needs_json_tools(call, served):
        return json_tools.ask(call, prompts)
    if call.tool_choice == "none":
        # Some providers have no "none", and some refuse calls in the history unless they are given tools.
        call = replace(call, messages=as_text(call.messages, prompts, "text"), tools=())
    else:
        call = replace(call, messages=[with_valid_calls(message) for message in call.messages], prefill="")
    if call.json_schema is None:
        return call
    told = prompts.render("models/json_reply", schema=as_json(call.json_schema), has_tools=bool(call.tools))
    return replace(
        call,
        messages=add_to_user_turn(call.messages, [text_block(told)]),
        prefill="",
        stop=(),
        # A grammar for the answer would leave the model no way to write a call.
        json_schema=None if call.tools else call.json_schema,
    )
