"""Past each of its limits, leakd does less, says so, and stays within its memory."""

from pathlib import Path

import pytest

from checks import assert_blames_marked_line, assert_refused
from harness import LEAKD
from harness.cgroups import memory_cgroup
from harness.daemon import Daemon
from harness.processes import wait_for

MIB = 1 << 20


def peak_bytes(daemon):
    return int(Path(f"/proc/{daemon.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10


def test_a_stack_that_is_too_deep_keeps_its_line(daemon, start_workload):
    job = start_workload("deep_stacks.c", 50_000, 1)
    job.expect("ready")
    report = daemon.capture(job.pid, "--duration", "6s")
    assert_blames_marked_line(report, "deep_stacks.c")
    assert any("cut short" in note for note in report["notes"])


@pytest.mark.full
def test_too_many_stacks_are_owned_up_to(daemon, start_workload):
    job = start_workload("deep_stacks.c", 500, 1_000_000)
    job.expect("ready")
    with daemon.start_capture(job.pid, "--sample-interval", 1, "--duration", "1h") as capture:
        wait_for("a note", lambda: "more distinct stacks" in str(daemon.report(job.pid)["notes"]), interval=1)
        report = capture.interrupt()
    assert report["incomplete"]
    print(f"peak: {peak_bytes(daemon) >> 20} MiB")
    assert peak_bytes(daemon) < 400 * MIB


@pytest.mark.unsanitized
def test_captures_give_way_near_the_memory_cap(start_workload):
    job = start_workload("steady_leak.c")
    job.expect("ready")
    with memory_cgroup(1 << 30) as cgroup, Daemon("--watch-only", launcher=cgroup.command(LEAKD)) as daemon:
        with daemon.start_capture(job.pid, "--duration", "1h") as capture:
            wait_for("a line", lambda: daemon.report(job.pid)["findings"])
            cgroup.set_limit(cgroup.held_bytes() + 40 * MIB)
            assert "memory cap" in capture.report()["captures"][0]["ending"]
        assert "At a limit: leakd is near its own memory cap" in daemon.output("status")
        assert_refused(daemon.leakctl("capture", job.pid), "memory cap")

        cgroup.set_limit(1 << 30)
        wait_for("room", lambda: not daemon.status()["at_limits"])
        assert_blames_marked_line(daemon.capture(job.pid, "--duration", "4s"), "steady_leak.c")


@pytest.mark.full
def test_too_many_processes_are_owned_up_to(start, start_daemon, workloads):
    crowd = start(workloads.compiled("crowd.c"), 17_000)
    crowd.expect("ready")
    daemon = start_daemon(scope=crowd.pid)
    (limit,) = wait_for("the limit", lambda: daemon.status()["at_limits"], interval=1)
    assert int(limit.split("up to ")[1].split()[0]) >= 17_001 - 16_384
    assert daemon.status()["processes"] == 16_384
    print(f"peak: {peak_bytes(daemon) >> 20} MiB")
    assert peak_bytes(daemon) < 250 * MIB
