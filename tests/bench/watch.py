"""What the daemon costs when nobody asks it for anything."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Setup, figure
from harness.daemon import Daemon
from harness.processes import Process, resident_bytes, wait_for, with_descendants

BURST_SECONDS = 10
REFILL_PERCENT = 0.5


def cpu_seconds(pid: int) -> float:
    """User and system time, with that of children that have ended."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def print_cost_of_watching(processes: int, seconds: float) -> None:
    script = f"for _ in $(seq {processes - 1}); do sleep infinity & done; echo ready; wait"
    with Process(["sh", "-c", script]) as crowd:
        crowd.expect("ready")
        with Daemon(scope=crowd.pid) as daemon:
            wait_for("every process to be seen", lambda: daemon.status()["processes"] >= processes)
            time.sleep(seconds / 2)
            before = sum(map(cpu_seconds, with_descendants(daemon.process.pid)))
            time.sleep(seconds)
            family = with_descendants(daemon.process.pid)
            share = (sum(map(cpu_seconds, family)) - before) / seconds
            memory = sum(map(resident_bytes, family)) / 2**20
    print(f"  {processes:>5} idle processes: {share:.2%} of a core, {memory:.0f} MiB resident", flush=True)


@contextlib.contextmanager
def watching(pid: int) -> Iterator[None]:
    with Daemon(scope=pid) as daemon:
        daemon.wait_until_watched(pid)
        yield


def watch(setup: Setup) -> None:
    """the daemon's CPU and memory, and a healthy job with and without it"""
    print("goal: 0.5% and 64 MiB for 500 processes, and ten times that CPU for 5,000")
    for processes in (500, 5000):
        print_cost_of_watching(processes, 4 if setup.quick else 60)
    setup.compare(setup.malloc_pairs(seconds=20), {"watched": watching})


def budget(setup: Setup) -> None:
    """the time taken from a busy job that never stops growing, against the budget"""
    seconds = 45 if setup.quick else 360
    program = setup.workloads.compiled("busy_leak.c")
    with Process([program, seconds / 10]) as job:
        noise = 10 * figure(job.stdout.next(), "lost_seconds")

    config = f'[budget]\nburst = "{BURST_SECONDS}s"\nrefill = "{REFILL_PERCENT}%"\n'
    with Daemon(config=config) as daemon, Process([program, seconds]) as job:
        lost = figure(job.stdout.next(timeout=2 * seconds), "lost_seconds")
        report = daemon.report(job.pid)
    allowed = BURST_SECONDS + seconds * REFILL_PERCENT / 100
    print(f"  in {seconds} s the job lost {lost:.2f} s; with no daemon it loses {noise:.2f} s")
    print(f"  the daemon took {lost - noise:.2f} s of the {allowed:.2f} s that the budget allows")
    print(
        f"  its own account: {report['cost_seconds']:.2f} s in {len(report['captures'])} captures, {report['verdict']}"
    )
