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

LOAD_DRIVER_ON_CUE = "import ctypes, sys, torch; input('ready\\n'); ctypes.CDLL(sys.argv[1]); input()"


def time_round(job: Process, watched: bool) -> tuple[float, float]:
    """Seconds in all, and inside the pool's calls."""
    with Daemon() if watched else contextlib.nullcontext():
        if watched:
            wait_for("the probes", lambda: is_probed(job.pid, "libc10.so"))
        job.send()
        line = job.stdout.next()
    return figure(line, "seconds"), figure(line, "calls") * figure(line, "mean_ns") / 1e9


def print_cost_of_pool_calls(setup: Setup, environment: dict[str, str], rate: int) -> None:
    """One long round each way, as the probes may be on in bursts."""
    command = [doubles.program(setup.workloads, "pool_calls.c"), rate, 1 if setup.quick else 60]
    with Process(command, env=environment) as job:
        job.expect("ready")
        (alone, inside_alone), (watched, inside_watched) = time_round(job, False), time_round(job, True)
    print(
        f"  {rate:>7,} calls a second: {(inside_watched - inside_alone) / alone:.2%} of the job's time goes to the"
        f" probes; the whole job, with its noise, takes {watched / alone - 1:+.2%}",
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
        for rate in (5_000, 50_000):
            print_cost_of_pool_calls(setup, environment, rate)
        print_time_to_probes(setup, environment, "a C program", [*doubles.plugin_command(setup.workloads), 1])
        # Off the library path, where importing PyTorch would find it.
        command = [python_with("torch"), "-c", LOAD_DRIVER_ON_CUE, doubles.DOUBLES / "libcuda.so.1"]
        print_time_to_probes(setup, {}, "PyTorch", command)
