"""How fast the daemon answers on a crowded machine. It runs in the test environment, which has gRPC."""

import argparse
import os
import pty
import statistics
import subprocess
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path

from harness.api import Api, connect
from harness.daemon import Daemon, http_get
from harness.processes import Process, resident_bytes, wait_for
from harness.workloads import Workloads

PROCESSES = 5000
EXPORTED_JOBS = 200  # all that the exporter has room for
STACK_DEPTH = 5  # 100,000 stacks

# Slurm jobs of eight, the first of which each have a process that is large enough to be exported.
CROWD = f"""
exec 3<&0
for index in $(seq 0 {PROCESSES - 1}); do
  export SLURM_JOB_ID=$((1 + index / 8))
  if [ $((index % 8)) = 0 ] && [ $SLURM_JOB_ID -le {EXPORTED_JOBS} ]; then
    "$0" 17 <&3 >/dev/null &
  else
    sleep infinity &
  fi
done
echo ready; wait
"""


def print_time(name: str, call: Callable[[], object], rounds: int, pause: float = 0.1) -> None:
    times = []
    for _ in range(rounds):
        time.sleep(pause)
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    print(f"  {name:<38}{statistics.median(times):>10.1f}{max(times):>10.1f}", flush=True)


def draw_top_once(daemon: Daemon) -> None:
    """From the start of leakctl until a terminal of 160 by 50 has all of a screen with jobs on it."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, 160))
    command = [str(word) for word in daemon.command("top")]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, env={"TERM": "xterm", "LC_ALL": "C.UTF-8"}) as top:
        os.close(terminal)
        shown = b""
        while b"(pid " not in shown:  # the foot of the screen, which describes the first job
            shown += os.read(screen, 1 << 16)
        top.kill()
    os.close(screen)


def capture_every_stack(api: Api, job: Process) -> None:
    capture = api.Capture(pid=job.pid, duration_seconds=100, sample_interval_bytes=1, min_size_bytes=1200)
    next(capture)
    job.send()
    job.expect("done")
    capture.cancel()
    wait_for("the capture to end", lambda: api.GetReport(pid=job.pid).captures[0].ending)


def measure(workloads: Workloads, rounds: int) -> None:
    with (
        Process(["sh", "-c", CROWD, workloads.compiled("sudden_need.c")]) as crowd,
        Process([workloads.compiled("many_stacks.c"), STACK_DEPTH]) as job,
    ):
        crowd.expect("ready")
        job.expect("ready")
        with (
            Daemon("--watch-only", "--ring-size", "1GiB", metrics="127.0.0.1:0") as daemon,
            connect(daemon.socket) as api,
        ):
            wait_for("every process to be seen", lambda: api.GetStatus().processes > PROCESSES)
            capture_every_stack(api, job)
            status, subject = api.GetStatus(), {"pid": job.pid}
            profile = api.GetProfile(subject=subject)
            stacks = sum(1 for sample in profile.samples if sample.frames) + profile.omitted_stacks
            exported = daemon.scrape().count("\nleakd_job_info")
            print(f"{status.processes} processes in {status.jobs} jobs, {exported} of them exported; {stacks} stacks")
            print(f"{'ms; goal: 100':<40}{'median':>10}{'most':>10}")
            print_time("ListJobs", api.ListJobs, rounds)
            print_time("ListJobs, the largest page", lambda: api.ListJobs(page_size=500), rounds)
            print_time("ListProcesses", api.ListProcesses, rounds)
            print_time("ListProcesses, with a text filter", lambda: api.ListProcesses(filter={"text": "many"}), rounds)
            print_time("GetReport by pid", lambda: api.GetReport(subject=subject), rounds)
            print_time("GetReport by name", lambda: api.GetReport(subject={"name": "many_stacks"}), rounds)
            print_time("GetProfile", lambda: api.GetProfile(subject=subject), rounds)
            print_time(
                "a scrape", lambda: http_get(status.metrics_address, "/metrics"), rounds, pause=1.1
            )  # a sooner one would be answered from the last
            print_time("leakctl top, first draw; goal: 200", lambda: draw_top_once(daemon), rounds)
            print(f"  the daemon holds {resident_bytes(daemon.process.pid) / 2**20:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rounds", type=int)
    with tempfile.TemporaryDirectory() as folder:
        measure(Workloads(Path(folder)), parser.parse_args().rounds)
