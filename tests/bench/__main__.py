import argparse
import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path

from bench import capture, compare, continuous, gpu, scale, symbols, watch
from bench.measure import Setup
from harness import BUILD
from harness.workloads import Workloads, python_with


def ledger(_: Setup) -> None:
    """events a second through the ledger"""
    subprocess.run([BUILD / "bench/ledger_bench"], check=True)


def trend(_: Setup) -> None:
    """precision and recall of the trend, on simulated series"""
    subprocess.run([BUILD / "bench/trend_bench"], check=True)


def api(setup: Setup) -> None:
    """lists, reports and scrapes, with 5,000 processes and 100,000 stacks"""
    subprocess.run([python_with("test"), "-B", "-m", "bench.api", "2" if setup.quick else "15"], check=True)


USUAL_PARTS = [capture.capture, capture.python, symbols.symbols, watch.watch, watch.budget, gpu.gpu, api, ledger, trend]
USUAL_PARTS += [scale.scale, continuous.sampler, continuous.training, continuous.profilers, continuous.accuracy]
USUAL_PARTS += [compare.compare]
PARTS = {part.__name__: part for part in (*USUAL_PARTS, capture.memleak, compare.emulated)}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} CPUs, {processor}, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        epilog="parts:\n" + "\n".join(f"  {name:<11}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help="what to measure (default: all but memleak and emulated)"
    )
    parser.add_argument("--quick", action="store_true", help="one short round: shows that it runs, and little more")
    parser.add_argument("--list", action="store_true", help="only name the parts that would run")
    arguments = parser.parse_args()
    names = arguments.parts or [part.__name__ for part in USUAL_PARTS]
    if unknown := set(names) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    if arguments.list:
        print(*names)
        return

    print(machine(), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(Workloads(Path(folder)), arguments.quick)
        for name in names:
            print(f"\n== {name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](setup)


main()
