"""Each tool's look at a job that is already running: which stacks it says keep memory, and what it holds itself."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench import peers
from bench.measure import memory_of_family
from harness.daemon import Daemon
from harness.processes import Process
from harness.workloads import python_with

WINDOW_SECONDS = 30
LONGEST_WAIT = 150  # for leakd, which has first to see that the job grows

Line = tuple[str, int]


@dataclass
class Look:
    stacks: list[tuple[float, list[Line]]] = field(default_factory=list)  # bytes, and lines from the innermost
    own_bytes: int = 0

    def watch(self, tool: Process, seconds: float, until: Callable[[], object] = bool) -> None:
        deadline = time.monotonic() + seconds
        while tool.running() and time.monotonic() < deadline and not until():
            self.own_bytes = max(self.own_bytes, memory_of_family(tool.pid))
            time.sleep(0.2)

    def output_of(self, *command: object) -> str:
        with Process(command, stderr=subprocess.DEVNULL) as tool:
            self.watch(tool, 600)
            if tool.wait() != 0:
                raise RuntimeError(f"{command[0]} exited with {tool.wait()}")
            return "\n".join(tool.stdout.rest())


def lines_in(text: str) -> list[Line]:
    return [(Path(file).name, int(line)) for file, line in re.findall(r"(/\S+):(\d+)", text)]


def leakd(job: Process, leaks: bool) -> Look:
    """It is not told to capture. A healthy job is judged for longer than most leaks take."""
    look = Look()
    with Daemon(scope=job.pid) as daemon:
        daemon.wait_until_watched(job.pid)
        look.watch(
            daemon.process, LONGEST_WAIT if leaks else 45, lambda: daemon.report(job.pid)["verdict"] == "VERDICT_LEAK"
        )
        report = daemon.report(job.pid)
    for finding in report["findings"] if report["verdict"] == "VERDICT_LEAK" else []:
        lines = [(Path(frame["file"]).name, frame["line"]) for frame in finding["stack"]]
        look.stacks.append((finding["bytes_per_second"] * WINDOW_SECONDS, lines))
    return look


def heaptrack(job: Process, _: bool) -> Look:
    look = Look()
    with tempfile.TemporaryDirectory() as folder:
        with Process(["heaptrack", "-o", f"{folder}/record", "-p", job.pid], stderr=subprocess.DEVNULL) as tool:
            while tool.stdout.next() != "injection finished":
                continue
            look.watch(tool, WINDOW_SECONDS)
            job.kill()
            look.watch(tool, 600)
        (record,) = Path(folder).iterdir()
        text = look.output_of("heaptrack_print", "-f", record, "-l1", "-p0", "-a0", "-T0", "-m0", "-n1000")
    for size, unit, stack in re.findall(r"(?m)^([\d.]+)([BKMG]) leaked over .*\n((?: .*\n)*)", text):
        look.stacks.append((float(size) * 1000 ** "BKMG".index(unit), lines_in(stack)))
    return look


READ_MEMRAY = """
import json, sys, memray
kept = memray.FileReader(sys.argv[1]).get_leaked_allocation_records(merge_threads=True)
heaviest = sorted(kept, key=lambda record: -record.size)[:1000]
print(json.dumps([(record.size, [frame[1:] for frame in record.hybrid_stack_trace()]) for record in heaviest]))
"""


def memray(job: Process, _: bool) -> Look:
    look, python = Look(), python_with("memray")
    with tempfile.TemporaryDirectory() as folder:
        record = f"{folder}/record"
        look.output_of(python, "-m", "memray", "attach", "--native", "--trace-python-allocators", "-o", record, job.pid)
        time.sleep(WINDOW_SECONDS)
        look.output_of(python, "-m", "memray", "detach", job.pid)
        job.kill()
        for size, frames in json.loads(look.output_of(python, "-c", READ_MEMRAY, record)):
            look.stacks.append((size, [(Path(file).name, line) for file, line in frames]))
    return look


def lines_at(pid: int, address: int) -> list[Line]:
    """memleak gives addresses and functions. Its user would look up the lines."""
    lookup = ["eu-addr2line", "--inlines", "--absolute", f"--pid={pid}", hex(address - 1)]
    return lines_in(subprocess.run(lookup, capture_output=True, text=True).stdout)


def memleak(job: Process, _: bool) -> Look:
    look = Look()
    with peers.memleak(job.pid, ["--top", 20, WINDOW_SECONDS, 1]) as tool:
        look.watch(tool, 600)
        text = "\n".join(tool.stdout.rest())
    for size, stack in re.findall(r"(\d+) bytes in .*\n((?:\t\t.*\n?)*)", text):
        addresses = [int(address, 16) for address in re.findall(r"\t(0x\w+)\t.*\[(?!libc|libstdc|unknown)", stack)]
        look.stacks.append((int(size), [line for address in addresses[:6] for line in lines_at(job.pid, address)]))
    return look
