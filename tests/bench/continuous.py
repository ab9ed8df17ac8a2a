"""What the sampler costs a job, and how well it measures.

Two runs of one program differ by more than the sampler costs, and so does one run from second to second. So two
processes take short turns on one processor, their times are compared turn by turn, and that is repeated with fresh
pairs. The interval is over the pairs.
"""

import contextlib
import os
import random
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench.measure import Setup
from bench.peers import with_memray
from harness.daemon import Daemon
from harness.processes import Process, is_probed, wait_for
from harness.sampler import PRELOAD, SAMPLER, measure_known_lines
from harness.workloads import SOURCES, python_with

TURN_SECONDS = 0.01
WARM_UP_SECONDS = 0.7
PAIRS_IN_ROUND = 4096
# Student's t for 95%, by the number of pairs.
STUDENT = {2: 12.7, 3: 4.3, 4: 3.18, 5: 2.78, 6: 2.57, 8: 2.36, 12: 2.2, 20: 2.09}


@dataclass(frozen=True)
class Tool:
    name: str
    env: dict[str, str] = field(default_factory=dict)
    base_env: dict[str, str] = field(default_factory=dict)  # of the process that it is compared with
    python_words: tuple[str, ...] = ()
    probed: bool = False


@dataclass(frozen=True)
class Job:
    title: str
    command: list[object]
    pairs: int
    seconds: float  # for each process of a pair
    units_in_step: int = 1
    threads: int = 1


# Whether glibc gives a step's large blocks back turns on the heap's layout, and moves a step's time by a fifth.
STILL_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
SAMPLED = Tool("sampler", PRELOAD, probed=True)
UNHEARD = Tool("sampler, no daemon", PRELOAD | {"LEAKD_DISABLE": "1"})
PROFILED = Tool("jemalloc's profiler", JEMALLOC | {"MALLOC_CONF": "prof:true"}, base_env=JEMALLOC)
# These two are spared the writing of their records.
HEAPTRACK = Tool(
    "heaptrack", {"LD_PRELOAD": "/usr/lib/heaptrack/libheaptrack_preload.so", "DUMP_HEAPTRACK_OUTPUT": "/dev/null"}
)


def memray() -> Tool:
    words = ("-m", "memray", "run", "--quiet", "--native", "--no-compress", "--force", "--output", "/dev/null")
    return Tool("memray --native", with_memray(), python_words=words)


def turn(process: Process, steps: int) -> tuple[float, float]:
    """Wall and processor seconds."""
    process.send(steps)
    wall, processor = map(float, process.stdout.next().split())
    return wall, processor


@contextlib.contextmanager
def pair_of(job: Job, tool: Tool) -> Iterator[tuple[Process, Process]]:
    program, *words = job.command
    with (
        Process(job.command, STILL_HEAP | tool.base_env) as base,
        Process([program, *tool.python_words, *words], STILL_HEAP | tool.env, stderr=subprocess.DEVNULL) as traced,
    ):
        for process in (base, traced):
            process.expect("ready")
            if job.threads == 1:
                os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
        if tool.probed:
            wait_for("the sampler's probe", lambda: is_probed(traced.pid, SAMPLER.name))
        yield base, traced


def compare_pair(job: Job, tool: Tool, seconds: float) -> tuple[float, float, float]:
    """The processor seconds of a step alone, and the shares that the tool adds to processor and wall time."""
    with pair_of(job, tool) as (base, traced):
        turn(base, 3)
        steps = max(1, round(TURN_SECONDS * job.threads / turn(base, 1)[1]))
        for process in (base, traced):
            spent = 0.0
            while spent < min(WARM_UP_SECONDS, seconds):
                spent += turn(process, steps)[1] / job.threads
        turns: list[dict[Process, tuple[float, float]]] = []
        while sum(times[traced][1] for times in turns) < seconds * job.threads:
            turns.append({process: turn(process, steps) for process in random.sample([base, traced], 2)})

    def added(clock: int) -> float:
        """The mean without the highest and lowest fifth, in which something else has had the caches."""
        ratios = sorted(times[traced][clock] / times[base][clock] for times in turns)
        return statistics.fmean(ratios[len(ratios) // 5 : len(ratios) - len(ratios) // 5]) - 1

    return statistics.median(times[base][1] for times in turns) / steps, added(1), added(0)


def mean_and_margin(values: list[float]) -> tuple[float, float]:
    if len(values) < 2:
        return values[0], float("nan")
    student = STUDENT[max(count for count in STUDENT if count <= len(values))]
    return statistics.fmean(values), student * statistics.stdev(values) / len(values) ** 0.5


def compare(setup: Setup, job: Job, tool: Tool, pairs: int, seconds: float) -> None:
    results = [compare_pair(job, tool, 0.1 if setup.quick else seconds) for _ in range(1 if setup.quick else pairs)]
    steps, by_processor, by_wall = map(list, zip(*results, strict=True))
    unit = statistics.median(steps) / job.units_in_step / job.threads * 1e9
    added, margin = mean_and_margin(by_processor)
    wall, wall_margin = mean_and_margin(by_wall)
    print(
        f"  {tool.name:<22}{unit:>13,.1f}{added * unit:>+15,.1f}{added:>+11.1%} ±{margin:<7.1%}"
        f"{wall:>+10.1%} ±{wall_margin:<7.1%}{len(results):>4}",
        flush=True,
    )


def heading(job: Job) -> None:
    print(f"\n{job.title}\n{'':<24}{'alone, ns':>13}{'added, ns':>15}{'processor':>11}{'wall':>19}{'pairs':>14}")


def malloc_pairs(setup: Setup, threads: int = 1) -> Job:
    command: list[object] = [setup.workloads.compiled("sampled/pair_turns.c"), threads]
    return Job(f"a malloc and free pair, threads: {threads} (goal: 2 ns)", command, 5, 0.3, PAIRS_IN_ROUND, threads)


def python_job(name: str, title: str, pairs: int, seconds: float, units_in_step: int = 1) -> Job:
    command: list[object] = [python_with("torch"), SOURCES / "sampled/python_turns.py", name]
    return Job(title, command, pairs, seconds, units_in_step)


OBJECTS = ("objects", "a turn of a Python loop that makes small objects (goal: 3%)", 20, 0.25, 1000)
SMALL = ("small", "train_step.py small, a step (goal: 1%)", 8, 2)
CONV = ("conv", "train_step.py conv, a step (goal: 1%)", 6, 2)


def time_sampler(setup: Setup, jobs: list[Job], tools: list[Tool]) -> None:
    with Daemon():
        for job in jobs:
            heading(job)
            for tool in tools:
                compare(setup, job, tool, job.pairs, job.seconds)


def sampler(setup: Setup) -> None:
    """the sampler on malloc and free, on all processors, and on Python's objects"""
    time_sampler(setup, [malloc_pairs(setup)], [SAMPLED, UNHEARD])
    time_sampler(setup, [malloc_pairs(setup, len(os.sched_getaffinity(0))), python_job(*OBJECTS)], [SAMPLED])


def training(setup: Setup) -> None:
    """the sampler on both training jobs"""
    time_sampler(setup, [python_job(*SMALL), python_job(*CONV)], [SAMPLED])


def profilers(setup: Setup) -> None:
    """jemalloc's profiler, heaptrack and memray on the sampler's jobs"""
    for job in (malloc_pairs(setup), python_job(*OBJECTS), python_job(*SMALL), python_job(*CONV)):
        heading(job)
        compare(setup, job, PROFILED, 3, job.seconds / 2)
        for tool in (HEAPTRACK, memray()) if Path(str(job.command[0])).name == "python" else (HEAPTRACK,):
            compare(setup, job, tool, 1, 0.7)


def accuracy(setup: Setup) -> None:
    """the sampler's estimates for lines that hold 100 MiB, against exact counts"""
    print(f"{'':<22}{'runs':>5}{'mean error':>12}{'':<9}{'spread':>7}{'stated':>8}{'worst':>8}   (goal: 5%)")
    with Daemon() as daemon:
        for source in ("known_lines.c", "known_lines.py"):
            command = daemon.command("run", "--no-summary", *setup.workloads.command(f"sampled/{source}"))
            runs = []
            for _ in range(1 if setup.quick else 2):
                with contextlib.ExitStack() as stack:
                    jobs = [stack.enter_context(Process(command)) for _ in range(3)]
                    runs += [measure_known_lines(daemon, job, source) for job in jobs]
            for line in runs[0]:
                errors = [run[line][0] for run in runs]
                mean, margin = mean_and_margin(errors)
                stated = statistics.fmean(run[line][1] for run in runs)
                print(
                    f"  {f'{source}:{line}':<20}{len(runs):>5}{mean:>+12.2%} ±{margin:<7.2%}"
                    f"{statistics.stdev(errors):>7.2%}{stated:>8.2%}{max(errors, key=abs):>+8.1%}",
                    flush=True,
                )
