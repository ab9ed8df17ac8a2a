"""Processes of ten times the usual size: the time to a line, leakd's memory, and the longest pause in the job."""

import time
from pathlib import Path

from bench.measure import Setup, memory_of_family
from harness.daemon import Daemon
from harness.processes import Process
from harness.workloads import marked_line

SIZES = [("heap", 100), ("heap", 10_240), ("worker", 10_240), ("threads", 1000), ("mappings", 60_000)]
LONGEST_WAIT = 90


def longest_pause(job: Process) -> float:
    job.send()
    return float(job.stdout.next())


def seconds_for(daemon: Daemon, *words: object) -> float:
    began = time.monotonic()
    daemon.output(*words)
    return time.monotonic() - began


def measure(setup: Setup, kind: str, count: int) -> str:
    with Process([setup.workloads.compiled("large_job.c"), kind, count]) as job:
        pid = int(job.stdout.next())
        longest_pause(job)
        time.sleep(2 if setup.quick else 15)
        alone = longest_pause(job)
        with Daemon() as daemon:
            began, most = time.monotonic(), 0
            daemon.wait_until_watched(pid)
            while (report := daemon.report(pid))["verdict"] != "VERDICT_LEAK":
                if time.monotonic() - began > LONGEST_WAIT:
                    return f"no line in {LONGEST_WAIT} s; the longest pause was {longest_pause(job)} ms"
                most = max(most, memory_of_family(daemon.process.pid))
                time.sleep(0.5)
            line = report["findings"][0]["line"]
            if (Path(line["file"]).name, line["line"]) != marked_line("large_job.c"):
                return f"the wrong line: {line}"
            to_line, unasked = time.monotonic() - began, longest_pause(job)
            late = seconds_for(daemon, "capture", pid, "--duration", "5s") - 5
            asked = longest_pause(job)
            page = seconds_for(daemon, "report", pid, "--format", "html")
    return f"{to_line:>8.0f}{late:>9.2f}{page:>7.2f}{most / 2**20:>7.0f}{alone:>9.1f}{unasked:>9.1f}{asked:>7.1f}"


def scale(setup: Setup) -> None:
    """a 10 GiB heap, 1,000 threads and 60,000 mappings"""
    print(f"{'':<18}{'seconds':>24}{'MiB':>7}{'longest pause, ms':>25}")
    print(f"{'':<18}{'to line':>8}{'capture+':>9}{'page':>7}{'':>7}{'alone':>9}{'unasked':>9}{'asked':>7}")
    for kind, count in SIZES[:1] if setup.quick else SIZES:
        print(f"  {kind:<9}{count:>7,}{measure(setup, kind, count)}", flush=True)
