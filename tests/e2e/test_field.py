"""The workloads in tests/workloads/field, each made after a public bug report, with nobody asking for a capture."""

import json

import pytest

from checks import assert_blames_marked_line, assert_stays_unblamed
from harness.processes import children, wait_for
from harness.workloads import SOURCES, python_with

pytestmark = pytest.mark.full

CASES = json.loads((SOURCES / "field/cases.json").read_text())


def cases(*truths):
    return [pytest.param(case, id=case["name"]) for case in CASES if case["truth"] in truths]


@pytest.fixture
def job(case, start, workloads):
    name = f"field/{case['file']}"
    command = workloads.command(name, python_with("torch" if "torch" in case["needs"] else "test"))
    if "library" in case:
        command.append(workloads.compiled(f"field/{case['library']}", "-shared", "-fPIC"))
    return start(*command)


@pytest.mark.parametrize("case", cases("leak"))
def test_finds_the_line(case, job, start_daemon):
    report = start_daemon().wait_for_verdict(job.pid, "LEAK", never="FRAGMENTATION", timeout=240)
    assert_blames_marked_line(report, f"field/{case['file']}")


@pytest.mark.parametrize("case", cases("fragmentation"))
def test_finds_fragmentation(job, start_daemon):
    start_daemon().wait_for_verdict(job.pid, "FRAGMENTATION", never="LEAK", timeout=240)


@pytest.mark.parametrize("case", cases("copy-on-write"))
def test_finds_copy_on_write_in_a_worker(job, start_daemon):
    daemon = start_daemon()
    worker = wait_for("a worker", lambda: children(job.pid))[0]
    daemon.wait_for_verdict(worker, "COPY_ON_WRITE", never="LEAK", timeout=240)


@pytest.mark.parametrize("case", cases("healthy"))
def test_leaves_a_look_alike_alone(job, start_daemon):
    assert_stays_unblamed(start_daemon(), [job.pid])
