"""The end-to-end tests whose outcome depends on the kernel, on Debian's. Emulation is too slow for the rest."""

import re
import sys

import pytest

from harness.guest import run_in_guest

pytestmark = pytest.mark.full

# By file, as pytest's -k takes them.
CHOSEN = {
    "capture": "(leaking_line and loader_threads) or to_the_byte or follows_ or (daemon_fails and SIGSTOP) or forked",
    "python_stacks": "usr and (need_not_be_ascii or (small_objects_go_to_their_own_line and dicts))",
    "gpu": "agrees_with_a_model and 1-auto",
    "allocators": "every_entry_point and jemalloc",
    "causes": "UNMAP or JOIN_THREADS or UNLINK_SHARED or REMOVE_SEGMENTS or WRITE_APART or weaker_evidence",
    "sampler": "holds_memory",  # the others need the probe to go in within seconds
    "workers": "cannot_read or stays_open",
    "containers": "neighbour",
    "hazards": "test_",
    "chaos": "test_",
}


@pytest.mark.parametrize("version", ["6.1", "6.12"])
def test_the_tests_that_depend_on_the_kernel_pass_on(version, tmp_path):
    chosen = " or ".join(f"(test_{file}.py and ({tests}))" for file, tests in CHOSEN.items())
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-n0",
        "-v",
        "--color=no",
        "--tb=short",
        "--durations=0",
        "-m",
        "not full",
        "-k",
        chosen,
    ]
    command += ["-p", "harness.early_failures"]
    console = run_in_guest(version, [*command, *(f"tests/e2e/test_{file}.py" for file in CHOSEN)], tmp_path, 3600)
    print(console)
    assert "exit code 0" in console
    assert set(re.findall(r"test_(\w+)\.py::.* PASSED", console)) == set(CHOSEN)
