"""The server's log, and the record of who ran what. Each line carries the request, run and user that it belongs to."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from io import TextIOWrapper
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any

from calliope.core.errors import StartupError
from calliope.core.secrets import redact
from calliope.core.settings import Settings

_labels: ContextVar[Mapping[str, str] | None] = ContextVar("labels", default=None)
_audit = logging.getLogger("calliope.audit")
_audit.propagate = False
_audit.setLevel(logging.INFO)


def current_labels() -> Mapping[str, str]:
    return _labels.get() or {}


@contextmanager
def labelled(**labels: str) -> Iterator[None]:
    token = _labels.set({**current_labels(), **labels})
    try:
        yield
    finally:
        _labels.reset(token)


def start_logging(settings: Settings, level: str | None = None) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(settings) if settings.log_format == "json" else _Text(settings))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("calliope").setLevel(level or settings.log_level)


def audit(action: str, user: str, **details: Any) -> None:
    """Call it before the work starts, so that work which fails or is cut off is recorded too."""
    _audit.info(action, extra={"details": {"user": user, **details}})


@contextmanager
def keeping_audit_log(settings: Settings) -> Iterator[None]:
    if settings.audit_log is None:
        yield
        return
    try:
        handler = _PrivateFile(settings.audit_log, encoding="utf-8")
    except OSError as error:
        raise StartupError(f"AUDIT_LOG: cannot write to {settings.audit_log}: {error.strerror}") from None
    handler.setFormatter(_Json(settings))
    with closing(handler):
        _audit.addHandler(handler)
        try:
            yield
        finally:
            _audit.removeHandler(handler)


class _PrivateFile(WatchedFileHandler):
    def _open(self) -> TextIOWrapper:
        Path(self.baseFilename).touch(mode=0o600)  # After a rotation too.
        return super()._open()


class _Text(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s%(labels)s", "%H:%M:%S")
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        record.labels = "".join(f" {name}={value}" for name, value in current_labels().items())
        return redact(super().format(record), self._settings)


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "message": redact(record.getMessage(), self._settings),
            **current_labels(),
            **getattr(record, "details", {}),
        }
        if record.exc_info:
            fields["exception"] = redact(self.formatException(record.exc_info), self._settings)
        return json.dumps(fields, default=str)
