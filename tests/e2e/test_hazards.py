"""Ways in which uprobes are known to harm a machine or mislead, that no other test meets. SECURITY.md lists all."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from checks import assert_blames_nothing, assert_refused
from harness.daemon import run
from harness.processes import wait_for


@pytest.mark.parametrize("method", ["auto", "perf"])
def test_no_uprobe_program_can_get_a_private_stack(start_daemon, start_workload, method):
    daemon = start_daemon("--watch-only", "--probe-method", method)
    job = start_workload("steady_leak.c")
    job.expect("ready")
    with daemon.start_capture(job.pid, "--duration", "1h"):
        held = run("sh", "-c", f"cat /proc/{daemon.process.pid}/fdinfo/*").stdout
        listings = {}
        for number in set(re.findall(r"^prog_id:\s+(\d+)", held, re.MULTILINE)):
            program = json.loads(run("/usr/sbin/bpftool", "--json", "prog", "show", "id", number).stdout)
            if program.get("type") == "kprobe":
                listings[number] = run("/usr/sbin/bpftool", "prog", "dump", "xlated", "id", number).stdout
    # The programs that measure a hit's cost return at once, and use no stack.
    with_stack = [listing for listing in listings.values() if "r10" in listing]
    assert with_stack
    assert all("bpf_tail_call" in listing for listing in with_stack)


def test_a_job_whose_main_thread_exits_runs_on_unblamed(daemon, start_workload):
    job = start_workload("leader_exits.c", stderr=subprocess.PIPE)
    job.expect("ready")
    with daemon.start_capture(job.pid, "--sample-interval", 1, "--duration", "1h") as capture:
        job.send()
        report = capture.report()
    assert_blames_nothing(report)
    assert any("main thread" in note for note in report["notes"])
    wait_for("the main thread to exit", lambda: ") Z" in Path(f"/proc/{job.pid}/stat").read_text())
    assert_refused(daemon.leakctl("capture", job.pid), "main thread has exited")
    assert not daemon.report(job.pid)["process"]["ended"]
    assert job.running()
    assert job.stderr.next() == "working"
