"""What the standing probes on CUDA and on pools cost a job, and how soon they are in place."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from bench.measure import Setup, figure
from harness import gpu as doubles
from harness.daemon import Daemon
from harness.processes import Process, is_probed, wait_for
from harness.workloads import python_with

LOAD_DRIVER_ON_CUE = "import ctypes, torch; input('ready\\n'); ctypes.CDLL('libcuda.so.1'); input()"


def time_round(job: Process, watched: bool) -> tuple[float, float]:
    """Seconds in all, and inside the pool's calls."""
    with Daemon() if watched else contextlib.nullcontext():
        if watched:
            wait_for("the probes", lambda: is_probed(job.pid, "libc10.so"))
        job.send()
        line = job.stdout.next()
    return figure(line, "seconds"), figure(line, "calls") * figure(line, "mean_ns") / 1e9


def print_cost_of_pool_calls(setup: Setup, environment: dict[str, str], rate: int, seconds: int, rounds: int) -> None:
    with Process([doubles.program(setup.workloads, "pool_calls.c"), rate, seconds], env=environment) as job:
        job.expect("ready")
        pairs = [(time_round(job, False), time_round(job, True)) for _ in range(rounds)]
    whole = [watched[0] / alone[0] - 1 for alone, watched in pairs]
    inside = statistics.median((watched[1] - alone[1]) / alone[0] for alone, watched in pairs)
    print(
        f"  {rate:>7,} calls a second: {inside:.2%} more inside the calls;"
        f" the whole job {statistics.median(whole):+.2%} ({min(whole):+.2%} to {max(whole):+.2%})",
        flush=True,
    )


def print_time_to_probes(setup: Setup, environment: dict[str, str], title: str, command: list[object]) -> None:
    times = []
    with Daemon():
        for _ in range(setup.rounds):
            with Process(command, env=environment) as job:
                job.expect("ready")
                job.send()
                wait_for(
                    "the driver", lambda: "libcuda.so" in Path(f"/proc/{job.pid}/maps").read_text(), interval=0.001
                )
                loaded = time.monotonic()
                wait_for("the probes", lambda: is_probed(job.pid, "libcuda.so"), interval=0.005)
                times.append(time.monotonic() - loaded)
    print(f"  {title}: probed {statistics.median(times):.3f} s after loading the driver, at most {max(times):.3f} s")


def gpu(setup: Setup) -> None:
    """standing probes on the doubles of CUDA and of PyTorch's pool"""
    with tempfile.TemporaryDirectory() as folder:
        environment = doubles.Machine(Path(folder)).environment()
        print("goal: 0.5% at 5,000 calls a second, and no more above that")
        print_cost_of_pool_calls(setup, environment, 5_000, 1 if setup.quick else 5, setup.rounds)
        # One long round, as the probes are then on in bursts.
        print_cost_of_pool_calls(setup, environment, 50_000, 1 if setup.quick else 60, 1)
        print_time_to_probes(setup, environment, "a C program", [*doubles.plugin_command(setup.workloads), 1])
        print_time_to_probes(setup, environment, "PyTorch", [python_with("torch"), "-c", LOAD_DRIVER_ON_CUE])
