from flask import Response, g, jsonify

from calliope.api.current import services
from calliope.api.health_check import Health
from calliope.api.routes import Routes
from calliope.core.errors import ShuttingDown

blueprint = Routes("health", __name__)


@blueprint.get("/health")
def health() -> Health | Response:
    """Tell the state of the model, the sandbox, retrieval and each datasource; with no key, only `status`"""
    if services().runs.draining:
        raise ShuttingDown  # so that a load balancer sends no more
    found = services().health.check(g.principal)
    return found if g.principal else jsonify(status=found.status)
