"""Failures that a caller can act on. Each message gives the cause and what to do."""

import errno


class CalliopeError(Exception):
    """Becomes `{"error": {"code", "message"}}` with the HTTP status `status`."""

    status = 500
    run_id: str | None = None  # set by the client, when a run failed with it

    def __init__(self, code: str, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        if status is not None:
            self.status = status

    def __reduce__(self) -> tuple[object, ...]:
        """So that it can come back from another process."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class Forbidden(CalliopeError):
    status = 403


class NotFound(CalliopeError):
    status = 404


class Conflict(CalliopeError):
    status = 409


class Gone(CalliopeError):
    status = 410


class TooLarge(CalliopeError):
    status = 413


class InvalidInput(CalliopeError):
    status = 422


class TooMany(CalliopeError):
    status = 429


class Unavailable(CalliopeError):
    status = 503


class ModelError(CalliopeError):
    """The model's provider failed: 502 for a bad reply or a refusal, 503 when out of reach, 504 when too slow."""

    status = 502


class StoreError(CalliopeError):
    """What the server keeps its own data in has failed."""

    status = 503


class DiskFull(StoreError):
    status = 507

    def __init__(self) -> None:
        super().__init__("disk_full", "The server's disk is full. Free some space, and try again.")


class ShuttingDown(Unavailable):
    def __init__(self) -> None:
        super().__init__("shutting_down", "The server is shutting down. Try again shortly.")


class Cancelled(CalliopeError):
    status = 409

    def __init__(self) -> None:
        super().__init__("cancelled", "The run was cancelled.")


class RightsChanged(Forbidden):
    def __init__(self) -> None:
        super().__init__("rights_changed", "Your rights were narrowed or revoked meanwhile. Ask again.")


class StartupError(Exception):
    """Stops start-up. The message is one line that names the setting to change."""


def explained(error: BaseException) -> CalliopeError | None:
    """None for a fault in the code, whose text is only for the log."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull()
    return error if isinstance(error, CalliopeError) else None
