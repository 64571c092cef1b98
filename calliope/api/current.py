"""What a view needs from the request around it."""

from flask import current_app, g

from calliope.api.services import Services
from calliope.core.principal import Principal
from calliope.core.settings import Settings


def services() -> Services:
    found: Services = current_app.extensions["services"]
    return found


def settings() -> Settings:
    found: Settings = current_app.extensions["settings"]
    return found


def principal() -> Principal:
    found: Principal = g.principal
    return found
