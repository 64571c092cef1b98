"""Named agents and tools, as the API shows them."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from calliope.core.faults import in_words

NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_-]{0,63}$"
LATEST_MESSAGES = 10
ITERATIONS = 10

AgentName = Annotated[
    str, Field(pattern=NAME_PATTERN), in_words("must be up to 64 letters, digits, _ or -, and start with a letter")
]


class ModelOptions(BaseModel):
    """None leaves the choice to the level below: the call's, then the agent's, then the settings."""

    model: str | None = Field(None, description="`provider:name`, from those that the deployer configured.")
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1, le=1_000_000)

    def over(self, other: "ModelOptions") -> "ModelOptions":
        own = self.model_dump(include=set(ModelOptions.model_fields), exclude_none=True)
        return ModelOptions(**other.model_dump() | own)


class AgentDefinition(ModelOptions):
    name: AgentName
    description: str = Field(min_length=1, max_length=500, description="The router and other agents read it.")
    system_prompt: str = Field("", max_length=200_000)
    tools: list[str] = Field([], max_length=128, description="Names of registered tools, and of agents.")
    tool_options: ModelOptions | None = Field(None, description="For the turns that choose tools.")
    response_format: dict[str, Any] | str | None = None
    n_latest_messages: int | None = Field(LATEST_MESSAGES, ge=1, le=100_000, description="null for all.")
    max_iterations: int = Field(ITERATIONS, ge=1, le=100)
    routed: bool = Field(True, description="false keeps it from the router, so that it runs only when named.")


class AgentInfo(AgentDefinition):
    """Of an agent that is code, only the name, description, window and `routed` are known."""

    description: str
    stored: bool = Field(description="false for an agent that is built in, or comes from config.py.")


class ToolInfo(BaseModel):
    name: str
    description: str
    parameters: dict[str, Any]
    needs_approval: bool
    sequential: bool
