"""The parts that request models are made of."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MOST_IMAGES = 10
MOST_ROWS_IN_A_PAGE = 1_000_000
LARGEST_OFFSET = 2**62


def _bindable(params: dict[str, Any]) -> dict[str, Any]:
    for name, value in params.items():
        if any(isinstance(each, list | dict) for each in (value if isinstance(value, list) else [value])):
            raise ValueError(f"{name} must be a number, text, boolean or null, or a list of those")
    return params


Params = Annotated[dict[str, Any], AfterValidator(_bindable)]
Images = Annotated[list[str], Field(max_length=MOST_IMAGES, description="Data URLs.")]
MaxRows = Annotated[int, Field(ge=0, le=MOST_ROWS_IN_A_PAGE)]
Offset = Annotated[int, Field(ge=0, le=LARGEST_OFFSET)]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Page(Query):
    limit: int = Field(100, ge=0, le=1000)
    offset: Offset = 0

    def of(self, items: list[Any]) -> tuple[list[Any], int]:
        return items[self.offset : self.offset + self.limit], len(items)


class Deleted(BaseModel):
    deleted: bool = True
