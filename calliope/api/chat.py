from typing import Any

from flask import Response
from pydantic import Field

from calliope.api.current import principal, services
from calliope.api.delivery import Delivery, deliver
from calliope.api.routes import Routes
from calliope.core.agents import ModelOptions
from calliope.core.fields import HeldOut, Images, Text
from calliope.core.runs import Run, RunOptions
from calliope.runs.output import schema_of

blueprint = Routes("chat", __name__)


class ChatRequest(ModelOptions, Delivery):
    message: Text | None = Field(None, description="Leave it out to get a reply to what the session already holds.")
    session_id: str | None = Field(None, description="Leave it out to start a session.")
    agent: str | None = Field(
        None, description="`sql`, `codeact` or a registered name, in place of the router's choice."
    )
    datasource: str | None = None
    instructions: Text | None = Field(None, description="Lasts for this call.")
    summarize: bool | None = Field(None, description="By default a SQL answer is, unless its question was trained.")
    chart: bool | None = Field(None, description="By default, a SQL answer is charted when the message asks for it.")
    followups: bool = False
    held_out: HeldOut = False
    require_approval: bool = Field(False, description="Pause before each cell and each tool call.")
    images: Images = Field([])
    response_format: dict[str, Any] | str | None = Field(None, description="`json`, or a JSON schema for `output`.")
    tool_choice: str | None = Field(None, description="`auto`, `none`, `required`, or the tool to call first.")
    execute_tools: bool = Field(True, description="false returns the model's calls, for you to answer or send back.")
    parallel_tool_calls: bool = Field(True, description="false runs a turn's calls in order.")


@blueprint.post("/chat", waits=True, example={"message": "How many customers are there?"})
def chat(body: ChatRequest) -> Run | Response:
    """Ask a question"""
    schema = None if body.response_format is None else schema_of(body.response_format)
    options = RunOptions(**body.model_dump() | {"response_format": schema})
    return deliver(services().runs.chat(principal(), body.message, body.session_id, options, body.images), body)
