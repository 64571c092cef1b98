"""What a view needs from the request around it."""

from typing import cast

from flask import current_app, g

from calliope.api.services import Services
from calliope.core.principal import Principal
from calliope.core.settings import Settings


def services() -> Services:
    return cast(Services, current_app.extensions["services"])


def settings() -> Settings:
    return cast(Settings, current_app.extensions["settings"])


def principal() -> Principal:
    return cast(Principal, g.principal)
