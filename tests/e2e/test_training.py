"""Real training raises no alarm in ten minutes, and one ordinary mistake in it gets its line."""

import time

import pytest

from checks import assert_blames_marked_line
from harness.processes import children
from harness.workloads import SOURCES, python_with

pytestmark = pytest.mark.full

JOBS = {
    "torch_digits.py": "torch",
    "transformers_topics.py": "torch",
    "keras_digits.py": "tensorflow",
    "xgboost_search.py": "torch",
}
BLAME = {"VERDICT_LEAK", "VERDICT_FRAGMENTATION", "VERDICT_COPY_ON_WRITE"}


@pytest.fixture
def start_training(start):
    def start_training(name, variant):
        job = start("nice", python_with(JOBS[name]), SOURCES / "training" / name, variant)
        while job.stdout.next(timeout=600) != "ready":
            continue
        return job

    return start_training


def test_healthy_training_raises_no_alarm(start_training, start_daemon):
    daemon = start_daemon()
    jobs = [start_training(name, "healthy") for name in JOBS]
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline:
        time.sleep(5)
        for job in jobs:
            assert job.running()
            for pid in (job.pid, *children(job.pid)):
                reply = daemon.leakctl("report", pid, "--json")
                assert not any(verdict in reply.stdout for verdict in BLAME), daemon.output("report", pid)
    print(daemon.output("top"))
    assert daemon.alerts() == []


@pytest.mark.parametrize("name", JOBS)
def test_an_ordinary_mistake_gets_its_line(start_training, start_daemon, name):
    job = start_training(name, "mistaken")
    daemon = start_daemon()
    report = daemon.wait_for_verdict(job.pid, "LEAK", timeout=400)
    print(daemon.output("report", job.pid))
    assert_blames_marked_line(report, f"training/{name}")
