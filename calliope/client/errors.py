"""Which exception each of the server's failures becomes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from calliope.core import errors
from calliope.core.errors import CalliopeError

if TYPE_CHECKING:
    from calliope.client.results import Result


class Unauthorized(CalliopeError):
    status = 401


class ServerUnreachable(errors.Unavailable):
    pass


class RunFailed(CalliopeError):
    """The agent could not finish. `result` holds what it did."""

    status = 200

    def __init__(self, code: str, message: str, result: "Result") -> None:
        super().__init__(code, message)
        self.result = result


_KINDS = (
    *(Unauthorized, errors.Forbidden, errors.NotFound, errors.Conflict, errors.Gone),
    *(errors.TooLarge, errors.InvalidInput, errors.TooMany, errors.Unavailable),
)
_BY_STATUS = {kind.status: kind for kind in _KINDS} | {400: errors.InvalidInput}


def error_for(status: int, code: str, message: str) -> CalliopeError:
    is_provider = status in (502, 504) or (status == 503 and code.startswith("model_"))
    return (errors.ModelError if is_provider else _BY_STATUS.get(status, CalliopeError))(code, message, status=status)


@contextmanager
def about_file(name: str) -> Iterator[None]:
    """Among many files, a refusal must say which."""
    try:
        yield
    except (errors.InvalidInput, errors.TooLarge) as error:
        message = error.message if name in error.message else f"{name}: {error.message}"
        raise type(error)(error.code, message, status=error.status) from None
