import argparse
import json
import os
import sys
from collections import Counter
from typing import NoReturn

from gpu_check import driver
from gpu_check.cases import CASES
from gpu_check.trial import Trial
from harness.daemon import Daemon, Json


def cannot_run(cause: object) -> NoReturn:
    print(f"gpu-check: nothing was checked, as {cause}", file=sys.stderr)
    sys.exit(2)


def start_daemon() -> Daemon:
    """It sees only this process and its descendants."""
    if problem := driver.apart(driver.why_no_gpu):
        cannot_run(problem)
    if os.geteuid() != 0:
        cannot_run("probes need root")
    try:
        return Daemon()
    except (RuntimeError, TimeoutError) as error:
        cannot_run(error)


def main() -> int:
    parser = argparse.ArgumentParser("gpu-check", description="Holds leakd against CUDA, NVML and PyTorch.")
    parser.add_argument("--reports", metavar="FILE", type=argparse.FileType("w"), help="for leakd's reports and log")
    parser.add_argument("cases", metavar="CASE", nargs="*", help=f"of {', '.join(CASES)}; all if none is named")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}; choose from {', '.join(CASES)}")

    tally: Counter[str] = Counter()
    reports: Json = {}
    with start_daemon() as daemon:
        if problem := daemon.status()["probe_problem"]:
            cannot_run(f"leakd cannot place probes: {problem}")
        for name in arguments.cases or CASES:
            trial = Trial(daemon, name, tally)
            try:
                CASES[name](trial)
            except (AssertionError, EOFError, OSError, RuntimeError) as error:
                trial.say("FAILED", f"it did not finish: {error}")
            reports[name] = {"report": trial.last_report}
            if not daemon.process.running():
                trial.say("FAILED", f"leakd exited with {daemon.process.wait()}:\n{daemon.log()}")
                break
            reports[name]["status"] = daemon.status()
        if arguments.reports:
            with arguments.reports as file:
                json.dump({"cases": reports, "log": daemon.log()}, file, indent=1)
    print(f"{tally['ok']} ok, {tally['FAILED']} failed, {tally['skipped']} skipped")
    return 1 if tally["FAILED"] else 0 if tally["ok"] else 2


sys.exit(main())
