"""All of the wiring: settings → back ends → graphs → service → HTTP."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

import filelock

from calliope.agents.codeact import graph as codeact
from calliope.agents.conversation import RECALLED_MESSAGES
from calliope.agents.router.graph import build_router
from calliope.agents.sql import graph as sql
from calliope.agents.toolbox import Toolbox
from calliope.api import create_api
from calliope.api.server import HttpServer, listen
from calliope.compose.context import Backends
from calliope.compose.registry import Registry
from calliope.core.address import forget_address, record_address, server_lock
from calliope.core.errors import StartupError
from calliope.core.logs import keeping_audit_log
from calliope.core.principal import LOCAL_USER
from calliope.core.settings import DatasourceSettings, Settings
from calliope.core.training import Item
from calliope.datasources import demo
from calliope.datasources.catalog import Datasources
from calliope.models.catalog import Models
from calliope.models.embeddings import load_embedder
from calliope.models.prompts import Prompts
from calliope.rag.indexer import Indexer
from calliope.rag.retrieval import Retriever
from calliope.sandbox.kernels import Kernels
from calliope.service.agents import Agents
from calliope.service.archives import Archives
from calliope.service.container import Services
from calliope.service.executor import ThreadExecutor
from calliope.service.expiry import Expiry
from calliope.service.export import Export
from calliope.service.files import Files
from calliope.service.health import HealthCheck
from calliope.service.history import History
from calliope.service.metrics import Metrics
from calliope.service.notebook import Notebooks
from calliope.service.runner import Runner
from calliope.service.runs import Runs
from calliope.service.sessions import Sessions
from calliope.service.sql import Sql
from calliope.service.subscriptions import Subscriptions
from calliope.service.training import Training
from calliope.service.workbenches import Workbenches
from calliope.store.agents import AgentStore
from calliope.store.archive import ArchiveStore
from calliope.store.history import HistoryStore
from calliope.store.replies import ReplyStore
from calliope.store.results import ResultStore
from calliope.store.runs import RunStore
from calliope.store.sessions import SessionStore
from calliope.store.storage import open_storage
from calliope.store.training import TrainingStore
from calliope.tools.mcp import McpServers
from calliope.tools.query import QueryTool
from calliope.web import page

Register = Callable[[Registry], None]


@contextmanager
def serving(settings: Settings, register: Register | None = None, *, for_one_command: bool = False) -> Iterator[str]:
    """Serves in background threads for as long as the block lasts, and gives the address.

    A server `for_one_command` loads a chat model only if asked, resumes no earlier run, and leaves none to resume.
    """
    with ExitStack() as stack:
        registry = build_registry(settings, register)
        models = stack.enter_context(closing(Models(settings, registry.providers)))
        stack.enter_context(_own(settings.data_dir))
        stack.enter_context(keeping_audit_log(settings))
        listener = stack.enter_context(listen(settings))
        services = _build_services(settings, registry, models, stack, for_one_command=for_one_command)
        app = create_api(settings, services)
        app.register_blueprint(page)
        server = stack.enter_context(closing(HttpServer(app, listener, settings)))
        stack.callback(services.subscriptions.close)
        record_address(settings.data_dir, server.url)
        stack.callback(forget_address, settings.data_dir)
        if for_one_command:
            stack.callback(services.runs.cancel_executing)
        else:
            models.start()
            services.runs.recover()
        yield server.url


def build_registry(settings: Settings, register: Register | None) -> Registry:
    registry = Registry()
    add = partial(registry.add_agent, n_latest_messages=RECALLED_MESSAGES)
    if settings.sql_agent_enabled:
        add("sql", sql.build_sql_agent(), description=sql.DESCRIPTION)
    add("codeact", codeact.build_codeact_agent(), description=codeact.DESCRIPTION)
    if register:
        register(registry)
    registry.check()
    return registry


def _build_services(
    settings: Settings, registry: Registry, models: Models, stack: ExitStack, *, for_one_command: bool
) -> Services:
    prompts = Prompts(settings.prompts_dir)
    storage = stack.enter_context(open_storage(settings))
    training = TrainingStore(storage.training)
    sessions, run_store = SessionStore(storage.sessions), RunStore(storage.sessions, storage.progress)
    results = ResultStore(storage.sessions, storage.folder / "tables", settings)

    configured = settings.sql_datasources_json
    if configured is None:
        configured = [_ensure_demo(settings.data_dir, training)]
    datasources = stack.enter_context(closing(Datasources(configured, settings.sql_timeout_seconds)))
    indexer = Indexer(datasources, training, settings.data_dir / "chroma", partial(load_embedder, settings))
    stack.callback(results.close)
    stack.enter_context(closing(Expiry(results, settings.result_keep_days)))
    retriever, queries = Retriever(datasources, indexer), QueryTool(training, results)
    mcp_servers = stack.enter_context(closing(McpServers(settings)))
    mcp_servers.start()
    replies, tools = ReplyStore(storage.sessions), Toolbox(settings, registry.tools, mcp_servers)
    backends = Backends(
        settings, models, prompts, datasources, retriever, queries, results, replies, registry.agents, tools
    )
    agents = Agents(backends, AgentStore(storage.training))
    kernels = stack.enter_context(closing(Kernels(settings)))
    if not for_one_command:
        kernels.keep_a_spare(storage.folder / "spare")
    workbenches = Workbenches(settings, storage.folder / "sessions", kernels, sessions, results, datasources)

    metrics = Metrics()
    runner = Runner(
        backends,
        agents,
        run_store,
        sessions,
        workbenches,
        storage.checkpointer,
        metrics,
        router=build_router(registry.agents, storage.checkpointer),
        cell_runner=codeact.build_cell_runner(storage.checkpointer),
    )
    executor = stack.enter_context(closing(ThreadExecutor(runner.execute, settings.max_concurrent_runs)))
    stack.callback(runner.stop)
    runs = Runs(run_store, sessions, backends, agents, workbenches, runner, executor)
    stack.enter_context(closing(indexer)).start()
    records, history = ArchiveStore(storage.sessions), HistoryStore(storage.sessions)
    return Services(
        agents=agents,
        archives=Archives(settings, records, sessions, results, runs, workbenches),
        export=Export(results),
        files=Files(workbenches),
        health=HealthCheck(backends, indexer, kernels, mcp_servers),
        history=History(history, sessions, run_store, runs),
        metrics=metrics,
        notebooks=Notebooks(records, results, runs, workbenches),
        runs=runs,
        sessions=Sessions(sessions, results, runs, workbenches),
        sql=Sql(backends, indexer, runs, sessions),
        subscriptions=Subscriptions(history, sessions, runs, run_store.any_event),
        tables=results,
        training=Training(backends, training, indexer, runs),
    )


@contextmanager
def _own(data_dir: Path) -> Iterator[None]:
    """Two processes on one Chroma folder would damage it, and each would take the other's runs for crashed."""
    lock = server_lock(data_dir)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise StartupError(
            f"DATA_DIR: another server is using {data_dir}. Stop it, or choose another folder."
        ) from None
    except OSError as error:
        raise StartupError(f"DATA_DIR: cannot write to {data_dir}: {error.strerror}") from None
    try:
        forget_address(data_dir)  # that a crash left
        yield
    finally:
        lock.release()


def _ensure_demo(data_dir: Path, training: TrainingStore) -> DatasourceSettings:
    """Trains only when it makes the shop, so an item that the user deleted stays deleted."""
    if not (path := data_dir / demo.FILE).exists():
        items = [Item(kind="documentation", datasource=demo.NAME, content=text) for text in demo.DOCUMENTATION]
        items += [Item(kind="sql", datasource=demo.NAME, question=q, content=text) for q, text in demo.EXAMPLES.items()]
        training.add(LOCAL_USER, items)
        demo.create_demo(path, datetime.now().astimezone().date())
    return demo.settings_in(data_dir)
