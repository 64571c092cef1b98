from apiflask import APIBlueprint

from calliope.api.current import services
from calliope.service.health import Health

blueprint = APIBlueprint("health", __name__)


@blueprint.get("/health")
@blueprint.output(Health)
def health() -> Health:
    """Tell the state of the model, the sandbox, retrieval and each datasource"""
    return services().health.check()
