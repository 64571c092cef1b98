"""Which exception each of the server's failures becomes."""

from collections.abc import Iterator
from contextlib import contextmanager

from calliope.core import errors
from calliope.core.errors import CalliopeError


class Unauthorized(CalliopeError):
    status = 401


class ServerUnreachable(errors.Unavailable):
    pass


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
        is_named = name in error.message.partition(" It is kept as ")[0]
        message = error.message if is_named else f"{name}: {error.message}"
        raise type(error)(error.code, message, status=error.status) from None
