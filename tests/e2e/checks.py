"""What several tests expect of leakctl's replies."""

import re
import time
from pathlib import Path

from harness.workloads import marked_line, own_lines


def place(frame):
    return Path(frame["file"]).name, frame["line"]


def has_a_cause(report):
    return report["verdict"] in ("VERDICT_LEAK", "VERDICT_FRAGMENTATION", "VERDICT_COPY_ON_WRITE")


def assert_first_finding_is_marked(report, workload):
    assert report["findings"], report["notes"]
    assert marked_line(workload) in own_lines(map(place, report["findings"][0]["stack"]), workload)


def assert_blames_marked_line(report, workload):
    assert report["verdict"] == "VERDICT_LEAK", report["notes"]
    assert_first_finding_is_marked(report, workload)


def assert_blames_nothing(report):
    assert [place(finding["line"]) for finding in report["findings"]] == []
    assert report["verdict"] != "VERDICT_LEAK"


def assert_refused(reply, *patterns, exit_code=1):
    """One line on standard error, which matches each pattern, and no other output."""
    assert (reply.returncode, reply.stdout) == (exit_code, ""), reply.stderr
    (message,) = reply.stderr.splitlines()
    for pattern in patterns:
        assert re.search(pattern, message, re.IGNORECASE)


def assert_stays_unblamed(daemon, pids, seconds=45):
    """No process is called a leak in that time, which is enough to find one, and each ends up steady."""
    for pid in pids:
        daemon.wait_until_watched(pid)
    for _ in range(seconds):
        time.sleep(1)
        for pid in pids:
            assert daemon.report(pid)["verdict"] != "VERDICT_LEAK", daemon.output("report", pid)
    for pid in pids:
        daemon.wait_for_verdict(pid, "STEADY", never="LEAK")
