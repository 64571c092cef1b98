"""What a view needs from the request around it."""

from typing import cast

from flask import current_app, g, request

from calliope.api.services import Services
from calliope.core.cancel import CancelToken
from calliope.core.principal import Principal
from calliope.core.settings import Settings


def services() -> Services:
    return cast(Services, current_app.extensions["services"])


def settings() -> Settings:
    return cast(Settings, current_app.extensions["settings"])


def principal() -> Principal:
    return cast(Principal, g.principal)


def until_hung_up() -> CancelToken:
    """Stops the work for this request when its client no longer waits for it."""
    return CancelToken(is_unwanted=request.environ["waitress.client_disconnected"])
