"""Stops an upload at the step that its request names. A step is a write that goes to the disk or the store."""

import errno
import os
import signal

import flask
import pytest
import sqlalchemy as sa
from langchain_core.language_models import FakeListChatModel

FAIL_AT, KILL_AT = "Fail-At-Step", "Kill-At-Step"
REACHED = "Step-Reached"


def _as_a_step(function, can_kill):
    def step(*arguments, **options):
        if flask.has_request_context() and (
            FAIL_AT in (sent := flask.request.headers) or (can_kill and KILL_AT in sent)
        ):
            flask.g.steps = flask.g.get("steps", 0) + 1
            if sent.get(KILL_AT) == str(flask.g.steps):
                os.kill(os.getpid(), signal.SIGKILL)
            if sent.get(FAIL_AT) == str(flask.g.steps):
                flask.after_this_request(lambda response: response.headers.add(REACHED, "yes") or response)
                raise OSError(errno.ENOSPC, "No space left on device")
        return function(*arguments, **options)

    return step


def install(patch):
    """Each kill costs a restart, so those come only before the steps that change what a user could see."""
    for name in ("fsync", "link", "mkdir", "utime", "unlink", "replace"):
        patch.setattr(os, name, _as_a_step(getattr(os, name), can_kill=name == "replace"))
    patch.setattr(sa.Engine, "begin", _as_a_step(sa.Engine.begin, can_kill=True))


def register(registry):
    install(pytest.MonkeyPatch())
    registry.add_provider("fixed", lambda name: FakeListChatModel(responses=["Unused."]))
