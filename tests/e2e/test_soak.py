"""Half an hour of short processes, some of which leak and are captured, leaves nothing behind in leakd."""

import os
import time
from pathlib import Path

import pytest

from harness.processes import children

pytestmark = pytest.mark.full

PROCESSES, SECONDS = 100_000, 1800
SPANS = 6


def holdings(pid):
    """Anonymous bytes, descriptors, threads and children."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    anonymous = int(fields["RssAnon"].split()[0]) << 10
    return anonymous, len(os.listdir(f"/proc/{pid}/fd")), int(fields["Threads"]), len(children(pid))


def test_memory_and_descriptors_stay_flat(start, start_daemon, workloads):
    storm = start(workloads.compiled("process_storm.c"), PROCESSES, SECONDS)
    daemon = start_daemon(scope=storm.pid)
    # leakd leaves itself out of its scope, so a second one judges it.
    judge = start_daemon("--watch-only", scope=daemon.process.pid)
    readings, verdicts = [], []
    while storm.running():
        readings.append(holdings(daemon.process.pid))
        if len(readings) % 10 == 0:
            daemon.output("top")
            verdicts.append(judge.report(daemon.process.pid)["verdict"])
        time.sleep(1)
    assert storm.wait() == 0

    # A capture takes more while it runs, so the troughs are compared. The first span fills the caches.
    span = len(readings) // SPANS
    troughs = [[*map(min, zip(*readings[at * span : (at + 1) * span], strict=True))] for at in range(SPANS)]
    print(f"troughs: {troughs}; peak bytes: {max(readings)[0]}; captures: {daemon.log().count(' captured ')}")
    print(judge.output("report", daemon.process.pid))
    (early_bytes, *early), (late_bytes, *late) = troughs[2], troughs[-1]
    assert late_bytes - early_bytes < 1 << 20
    assert all(after <= before + slack for before, after, slack in zip(early, late, (20, 4, 2), strict=True))
    assert daemon.log().count(" captured ") > 20
    assert set(verdicts[len(verdicts) // 2 :]) == {"VERDICT_STEADY"}
