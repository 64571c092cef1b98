from apiflask import APIBlueprint
from flask import Response, g, jsonify

from calliope.api.current import services
from calliope.service.health import Health

blueprint = APIBlueprint("health", __name__)


@blueprint.get("/health")
@blueprint.output(Health)
def health() -> Health | Response:
    """Tell the state of the model, the sandbox, retrieval and each datasource; with no key, only `status`"""
    found = services().health.check(g.principal)
    return found if g.principal else jsonify(status=found.status)
