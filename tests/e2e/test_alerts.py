"""Alerts are raised, updated and resolved in order, and a client that comes back misses none."""

import json
import subprocess

import pytest

from checks import place
from harness.cgroups import memory_cgroup
from harness.workloads import marked_line

LIMIT = 512 << 20  # steady_leak.c reaches it in three minutes


def alerts_until(follower, done):
    alerts = [json.loads(follower.stdout.next())]
    while not done(alerts[-1]):
        alerts.append(json.loads(follower.stdout.next()))
    return alerts


def names_a_line(alert):
    return alert["suspect"]["verdict"] == "VERDICT_LEAK"


def is_resolved(alert):
    return alert["change"] == "CHANGE_RESOLVED"


@pytest.fixture
def follow(start):
    return lambda daemon, *flags: start(*daemon.command("alerts", "--follow", "--json", *flags), stderr=subprocess.PIPE)


@pytest.fixture
def limited_cgroup():
    with memory_cgroup(LIMIT) as cgroup:
        yield cgroup


def test_an_alert_is_raised_then_resolved_and_can_be_replayed(start_workload, start_daemon, follow):
    job = start_workload("steady_leak.c")
    daemon = start_daemon(config='[alerts]\nresolve_after = "5s"\n')
    follower = follow(daemon)
    alerts = alerts_until(follower, names_a_line)
    assert place(alerts[-1]["suspect"]["line"]) == marked_line("steady_leak.c")
    assert [alert["id"] for alert in daemon.alerts()] == [alerts[0]["id"]]
    assert "{}:{} in main".format(*marked_line("steady_leak.c")) in daemon.output("alerts")

    job.send()
    alerts += alerts_until(follower, is_resolved)
    changes = [alert["change"].removeprefix("CHANGE_") for alert in alerts]
    assert changes == ["RAISED", *["UPDATED"] * (len(alerts) - 2), "RESOLVED"]
    assert {(alert["id"], alert["suspect"]["process"]["pid"]) for alert in alerts} == {(alerts[0]["id"], job.pid)}
    assert alerts[-1]["reason"]
    assert daemon.report(job.pid)["verdict"] == "VERDICT_STEADY"
    assert daemon.alerts() == []

    first = int(alerts[0]["sequence"])
    assert [int(alert["sequence"]) for alert in alerts] == list(range(first, first + len(alerts)))
    assert daemon.alerts("--after", first - 1) == alerts
    assert daemon.alerts("--after", first) == alerts[1:]


def test_a_follower_survives_a_restart_of_the_daemon(start_workload, daemon, follow):
    job = start_workload("steady_leak.c")
    follower = follow(daemon)
    before = json.loads(follower.stdout.next())
    daemon.stop()
    assert "went away" in follower.stderr.next()
    daemon.start()
    assert "reconnected" in follower.stderr.next()

    after = alerts_until(follower, lambda alert: alert["change"] == "CHANGE_RAISED")[-1]
    assert after["suspect"]["process"]["pid"] == job.pid
    assert int(after["sequence"]) > int(before["sequence"])
    job.kill()
    assert "ended" in alerts_until(follower, is_resolved)[-1]["reason"]


def test_an_unknown_sequence_number_starts_afresh(daemon):
    reply = daemon.leakctl("alerts", "--after", 2**63)
    assert (reply.returncode, reply.stdout) == (0, "No open alerts.\n")
    assert "unknown or too old" in reply.stderr


def test_a_job_hears_of_its_line_before_its_cgroup_kills_it(limited_cgroup, start, workloads, start_daemon, follow):
    job = start(*limited_cgroup.command(workloads.compiled("steady_leak.c")))
    job.expect("ready")
    daemon = start_daemon()
    alert = alerts_until(follow(daemon), lambda alert: names_a_line(alert) or is_resolved(alert))[-1]
    assert job.running()
    assert place(alert["suspect"]["line"]) == marked_line("steady_leak.c")
    assert alert["urgent"]

    report = daemon.report(job.pid)
    exhaustion = report["exhaustion"]
    assert int(exhaustion["limit_bytes"]) == LIMIT
    assert exhaustion["limit"].endswith(limited_cgroup.folder.name)
    room = LIMIT - int(report["usage"]["anonymous_bytes"])
    assert exhaustion["seconds_left"] == pytest.approx(room / report["growth"]["bytes_per_second"], rel=0.2)
