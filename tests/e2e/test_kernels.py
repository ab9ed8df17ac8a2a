"""Each kind of probe program passes the verifiers of Debian's kernels, and gives the right answer there."""

import sys

import pytest

from harness.guest import run_in_guest

pytestmark = pytest.mark.full

CASES = [
    "names_the_leaking_line and loader_threads",
    "names_need_not_be_ascii and usr",
    "small_objects_go_to_their_own_line and dicts and usr",
    "agrees_with_a_model and 1-auto",
]


@pytest.mark.parametrize("version", ["6.1", "6.12"])
def test_captures_and_accounts_work_on(version, tmp_path):
    files = [f"tests/e2e/test_{name}.py" for name in ("capture", "python_stacks", "gpu")]
    chosen = " or ".join(f"({case})" for case in CASES)
    command = [sys.executable, "-m", "pytest", "-n0", "-q", "--color=no", "--tb=short", "-k", chosen, *files]
    console = run_in_guest(version, command, tmp_path)
    assert f"{len(CASES)} passed" in console and "exit code 0" in console, console


@pytest.mark.parametrize("version", ["6.1", "6.12"])
def test_causes_beyond_the_heap_are_found_on(version, tmp_path):
    chosen = ["UNMAP", "JOIN_THREADS", "UNLINK_SHARED", "REMOVE_SEGMENTS", "WRITE_APART", "weaker_evidence"]
    command = [sys.executable, "-m", "pytest", "-n0", "-q", "--color=no", "--tb=short", "-k", " or ".join(chosen)]
    enable = ["sh", "-c", 'echo +memory > /sys/fs/cgroup/cgroup.subtree_control && mkdir -p /dev/shm && exec "$@"', "sh"]
    console = run_in_guest(version, [*enable, *command, "tests/e2e/test_causes.py"], tmp_path)
    assert f"{len(chosen)} passed" in console and "exit code 0" in console, console
