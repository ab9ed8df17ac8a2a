"""leakd, heaptrack, memray and BCC memleak on the same jobs, by one rule: the line that keeps the most is blamed."""

import collections
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import looks, peers
from bench.measure import Setup
from harness.guest import run_in_guest
from harness.processes import Process
from harness.workloads import marked_line, own_lines, python_with

LEAKING = """loader_threads.c plugin_host.c realloc_log.c metrics_map.cpp mapped_shards.c unjoined_threads.c sliver.c
    full_queue.c batch_history.py queue_consumer.py loss_with_graph.py small_objects.py native_optimizer.py
    epoch_end.py"""
HEALTHY = "bounded_cache.cpp heavy_churn.c deep_queue.py epoch_sawtooth.py torch_training.py"
JOBS = dict.fromkeys(LEAKING.split(), True) | dict.fromkeys(HEALTHY.split(), False)
WARM_UP_SECONDS = 15  # so that no tool is misled by what a job allocates once
LEAST_BLAMED_BYTES = 1 << 20

Tool = Callable[[Process, bool], looks.Look]


def judge(name: str, look: looks.Look) -> str:
    by_line: dict[looks.Line, list[tuple[float, list[looks.Line]]]] = collections.defaultdict(list)
    for size, stack in look.stacks:
        if lines := own_lines(stack, name):
            by_line[lines[0]].append((size, lines))
    heaviest = max(by_line.values(), key=lambda stacks: sum(size for size, _ in stacks), default=[])
    if sum(size for size, _ in heaviest) < LEAST_BLAMED_BYTES:
        return "no line" if JOBS[name] else "quiet"
    if not JOBS[name]:
        return "false alarm"
    return "right" if marked_line(name) in max(heaviest)[1] else "wrong line"


def try_on(tool: Tool, name: str, command: list[object]) -> tuple[str, int]:
    with Process(command, peers.with_memray() if tool is looks.memray else {}, stderr=subprocess.DEVNULL) as job:
        time.sleep(WARM_UP_SECONDS)
        look = tool(job, JOBS[name])
    outcome = judge(name, look)
    print(f"  {tool.__name__:<11}{name:<22}{outcome:<13}{look.own_bytes / 2**20:>6.0f} MiB", flush=True)
    return outcome, look.own_bytes


def try_on_all(tool: Tool, commands: dict[str, list[object]], at_once: int) -> None:
    with ThreadPoolExecutor(at_once) as pool:
        outcomes, sizes = zip(*pool.map(lambda name: try_on(tool, name, commands[name]), commands), strict=True)
    print(f"{tool.__name__}: {dict(collections.Counter(outcomes))}; at most {max(sizes) / 2**20:.0f} MiB", flush=True)


def commands_of(setup: Setup, python: Path | str, wanted: Callable[[str], bool]) -> dict[str, list[object]]:
    names = [*filter(wanted, JOBS)]
    return {name: setup.workloads.command(name, python) for name in (names[:1] if setup.quick else names)}


def compare(setup: Setup) -> None:
    """the line that leakd, heaptrack and memray blame in 14 leaking and 5 healthy jobs"""
    python = python_with("torch")
    try_on_all(looks.memray, commands_of(setup, python, lambda name: name.endswith(".py")), 4)
    for tool in (looks.heaptrack, looks.leakd):
        try_on_all(tool, commands_of(setup, python, bool), 5)


def emulated(setup: Setup) -> None:
    """the same for BCC memleak, in QEMU, on the jobs whose line is native; only when named"""
    commands = commands_of(setup, sys.executable, lambda name: not name.endswith(".py") or name.startswith("native"))
    peers.kernel_headers()
    with tempfile.TemporaryDirectory() as folder:
        (listing := Path(folder, "commands")).write_text(json.dumps(commands, default=str))
        guest = ["env", "PYTHONPATH=tests", sys.executable, "-m", "bench.compare", listing]
        print(run_in_guest("6.1", guest, Path(folder), timeout=7200))


if __name__ == "__main__":
    try_on_all(looks.memleak, json.loads(Path(sys.argv[1]).read_text()), 1)
