import contextlib
import os

import pytest

from harness import LEAKCTL, LEAKD, api
from harness.daemon import Daemon
from harness.processes import Process
from harness.workloads import Workloads

pytest.register_assert_rewrite("checks")


def pytest_sessionstart():
    if os.geteuid() != 0:
        pytest.exit("these tests load real probes, which needs root", returncode=1)
    if not (LEAKD.exists() and LEAKCTL.exists()):
        pytest.exit("run tools/build first", returncode=1)


@pytest.fixture(scope="session")
def workloads(tmp_path_factory):
    return Workloads(tmp_path_factory.mktemp("workloads"))


@pytest.fixture
def start():
    """start(*command, env={...}) gives a Process that ends with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(Process(command, **options))


@pytest.fixture
def start_workload(start, workloads):
    """start_workload("sliver.c", *arguments) compiles and starts a program of tests/workloads."""
    return lambda name, *arguments, **options: start(*workloads.command(name), *arguments, **options)


@pytest.fixture
def start_daemon():
    """start_daemon(*flags, config="...") gives a Daemon that must exit cleanly, and whose log a failure shows."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            daemon = stack.enter_context(Daemon(*flags, **options))
            stack.callback(lambda: print(daemon.log()))
            return daemon

        yield start


@pytest.fixture
def daemon(start_daemon):
    """A daemon that probes only when it is asked to."""
    return start_daemon("--watch-only")


@pytest.fixture
def connect():
    """connect(daemon) gives its API as root, and connect(daemon, uid, groups) as another user."""
    with contextlib.ExitStack() as stack:
        yield lambda daemon, *user: stack.enter_context((api.connect_as if user else api.connect)(daemon.socket, *user))
