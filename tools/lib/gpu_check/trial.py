"""One job under leakd, and the comparisons made on it."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from harness import gpu
from harness.daemon import Daemon, Json
from harness.processes import wait_for

VERDICT_SECONDS = 90
HEALTHY_SECONDS = 45  # longer than a leak takes to be named
CATCH_UP_SECONDS = 35  # NVML is read at least every 30 s


class Trial:
    def __init__(self, daemon: Daemon, name: str, tally: Counter[str]) -> None:
        self.daemon = daemon
        self.name = name
        self.last_report: Json = {}
        self._tally = tally

    def say(self, outcome: str, text: str) -> None:
        self._tally[outcome] += 1
        print(f"{outcome:7} {self.name}: {text}", flush=True)

    def check(self, holds: bool, text: str) -> None:
        self.say("ok" if holds else "FAILED", text)

    def report(self, pid: int) -> Json:
        self.last_report = self.daemon.report(pid)
        return self.last_report

    def account(self, pid: int, memory: str) -> Json:
        """The fullest account of that kind; empty if there is none."""
        accounts = [account for account in self.report(pid)["accounts"] if account["memory"] == f"MEMORY_{memory}"]
        return max(accounts, key=lambda account: int(account["used_bytes"]), default={})

    def compare(self, what: str, ours: Callable[[], int], source: str, theirs: int, slack: int = 0) -> None:
        """The job holds still, so leakd is given time to catch up."""
        with contextlib.suppress(TimeoutError):
            wait_for(what, lambda: abs(ours() - theirs) <= slack, CATCH_UP_SECONDS, interval=0.5)
        found = ours()
        self.check(abs(found - theirs) <= slack, f"{what}: leakd {found:,} bytes, {source} {theirs:,}")

    def _await_verdict(self, pid: int, verdict: str, seconds: float) -> str:
        with contextlib.suppress(TimeoutError):
            wait_for(verdict, lambda: self.report(pid)["verdict"] == f"VERDICT_{verdict}", seconds, interval=1)
        return str(self.last_report["verdict"]).removeprefix("VERDICT_")

    def expect_leak(self, pid: int, memory: str, source: str, rate: int) -> None:
        self.daemon.wait_until_watched(pid)
        start = time.monotonic()
        verdict = self._await_verdict(pid, "LEAK", VERDICT_SECONDS)
        self.check(verdict == "LEAK", f"the verdict is {verdict} after {time.monotonic() - start:.0f} s")
        if verdict != "LEAK":
            return
        finding = self.last_report["findings"][0]
        found = Path(finding["line"]["file"]).name, finding["line"]["line"], finding["memory"]
        marked = *gpu.marked(source), f"MEMORY_{memory}"
        self.check(found == marked, "leakd names {}:{} ({}), and the leak is at {}:{} ({})".format(*found, *marked))
        ours = finding["bytes_per_second"]
        self.check(abs(ours - rate) <= 0.1 * rate, f"rate: leakd {ours:,.0f} bytes a second, the job {rate:,}")

    def expect_steady(self, pid: int) -> None:
        self.daemon.wait_until_watched(pid)
        verdict = self._await_verdict(pid, "LEAK", HEALTHY_SECONDS)
        if verdict != "LEAK":
            verdict = self._await_verdict(pid, "STEADY", VERDICT_SECONDS)
        self.check(verdict == "STEADY", f"the verdict is {verdict}")
