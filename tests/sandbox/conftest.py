from contextlib import ExitStack, closing

import pytest

from tests.sandbox.sessions import MODES, Session, make_kernels


@pytest.fixture(scope="session")
def shared_session(tmp_path_factory):
    """One kernel for each mode, because starting it and importing pandas is most of a test's time."""
    data_dir = tmp_path_factory.mktemp("data") / ("too-long-for-a-socket-path-" * 5)
    sessions = {}
    with ExitStack() as stack:

        def get(mode):
            if mode not in sessions:
                sessions[mode] = Session(stack.enter_context(closing(make_kernels(data_dir, mode))), data_dir)
            return sessions[mode]

        yield get


@pytest.fixture(params=MODES)
def session(request, shared_session):
    return shared_session(request.param)


@pytest.fixture
def new_sessions(tmp_path):
    """Sessions on a `Kernels` of the test's own."""
    with ExitStack() as stack:

        def make(count, mode="auto", **options):
            kernels = stack.enter_context(closing(make_kernels(tmp_path, mode, **options)))
            return [Session(kernels, tmp_path) for _ in range(count)]

        yield make
