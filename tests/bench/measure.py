"""Times a job under several tracers in turn, so that a machine's drift falls on all of them alike."""

import contextlib
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.processes import Process, name_of, with_descendants
from harness.workloads import Workloads, python_with

# Traces a pid for as long as the `with` block lasts.
Tracer = Callable[[int], contextlib.AbstractContextManager[object]]


def untraced(_: int) -> contextlib.AbstractContextManager[object]:
    return contextlib.nullcontext()


def figure(line: str, name: str) -> float:
    """From a line such as "pairs=12 mean_ns=5.4"."""
    return float(dict(field.split("=") for field in line.split())[name])


def memory_of(pid: int) -> int:
    """Its share of resident pages, and all of its copies of sections, of which it touches only some."""
    with contextlib.suppress(OSError):
        fields = dict(line.split()[:2] for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:])
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        copies = [line.split()[0].split("-") for line in maps if "memfd:sections" in line]
        return int(fields.get("Pss:", 0)) * 1024 + sum(int(end, 16) - int(start, 16) for start, end in copies)
    return 0


def memory_of_family(parent: int) -> int:
    """With its descendants. The holder of leakd's probes shares the daemon's memory."""
    return sum(memory_of(pid) for pid in with_descendants(parent) if name_of(pid) != "leakd-probes")


@dataclass(frozen=True)
class TimedJob:
    title: str
    command: list[object]
    field: str

    def time(self, tracer: Tracer) -> float:
        with Process(self.command) as job:
            job.expect("ready")
            with tracer(job.pid):
                job.send()
                return figure(job.stdout.next(), self.field)


@dataclass(frozen=True)
class Setup:
    workloads: Workloads
    quick: bool

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 5

    def malloc_pairs(self, seconds: int = 3) -> TimedJob:
        command = [*self.workloads.command("malloc_pairs.c"), 1 if self.quick else seconds]
        return TimedJob("malloc_pairs.c, ns a pair", command, "mean_ns")

    def train_step(self) -> TimedJob:
        command = [*self.workloads.command("train_step.py", python_with("torch")), "small", 1 if self.quick else 5]
        return TimedJob("train_step.py small, ms a step", command, "mean_ms")

    def compare(self, job: TimedJob, tracers: dict[str, Tracer]) -> dict[str, float]:
        """Prints a table, and gives the median time that each tracer adds."""
        tracers = {"untraced": untraced, **tracers}
        times: dict[str, list[float]] = {name: [] for name in tracers}
        for _ in range(self.rounds):
            for name, tracer in tracers.items():
                times[name].append(job.time(tracer))

        base = statistics.median(times["untraced"])
        print(f"\n{job.title:<32}{'median':>10}{'least':>10}{'most':>10}{'slowdown':>10}")
        for name, runs in times.items():
            median = statistics.median(runs)
            print(f"  {name:<30}{median:>10.2f}{min(runs):>10.2f}{max(runs):>10.2f}{median / base:>9.2f}x", flush=True)
        return {name: statistics.median(runs) - base for name, runs in times.items()}
