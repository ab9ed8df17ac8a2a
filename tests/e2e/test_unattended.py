"""Nobody asks: the daemon notices growth, captures, and names the line, and leaves healthy jobs alone."""

import signal
import time

import pytest

from checks import assert_blames_marked_line, assert_stays_unblamed
from harness.processes import wait_for


@pytest.mark.parametrize(
    "workload",
    [
        "epoch_end.py",
        "loader_threads.c",
        "plugin_host.c",
        "full_queue.c",
        "batch_history.py",
        "queue_consumer.py",
        "small_objects.py",
        "native_optimizer.py",
    ],
)
def test_finds_the_line(start_workload, start_daemon, workload):
    job = start_workload(workload)
    report = start_daemon().wait_for_verdict(job.pid, "LEAK", timeout=240)
    assert_blames_marked_line(report, workload)
    growth = report["growth"]
    assert growth["bytes_per_second"] > 0
    assert growth["low_bytes_per_second"] <= growth["bytes_per_second"] <= growth["high_bytes_per_second"]
    assert growth["evidence"]
    assert all(capture["reason"] for capture in report["captures"])
    assert report["cost_seconds"] > 0


def test_leaves_healthy_jobs_alone(start_daemon, start_workload):
    daemon = start_daemon()
    jobs = map(start_workload, ["bounded_cache.cpp", "heavy_churn.c", "deep_queue.py", "epoch_sawtooth.py"])
    assert_stays_unblamed(daemon, [job.pid for job in jobs])
    assert daemon.alerts() == []


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_shows_workers_under_their_job(start_workload, start_daemon, start_method):
    job = start_workload("pool_workers.py", start_method)
    leaking, healthy = int(job.stdout.next()), int(job.stdout.next())
    daemon = start_daemon()
    report = daemon.wait_for_verdict(leaking, "LEAK")
    assert_blames_marked_line(report, "pool_workers.py")
    assert report["findings"][0]["line"]["source"].strip() == 'image = bytearray(b"x") * 60_000  # LEAK'

    parents_job = daemon.report(job.pid)["job"]
    assert parents_job["id"] == report["job"]["id"]
    verdicts = {member["pid"]: member["verdict"] for member in parents_job["members"]}
    assert verdicts[leaking] == "VERDICT_LEAK"
    assert "VERDICT_LEAK" not in (verdicts[healthy], verdicts[job.pid])


def test_a_job_can_opt_out(start_workload, start_daemon):
    private = start_workload("steady_leak.c", env={"LEAKD_DISABLE": "1"})
    public = start_workload("steady_leak.c")
    daemon = start_daemon()
    daemon.wait_for_verdict(public.pid, "LEAK")
    assert [suspect["process"]["pid"] for suspect in daemon.status()["suspects"]] == [public.pid]
    assert private.pid not in {alert["suspect"]["process"]["pid"] for alert in daemon.alerts()}
    assert '"started"' not in daemon.leakctl("report", private.pid, "--json").stdout


def test_watch_only_notices_growth_but_never_probes(start_workload, daemon):
    job = start_workload("steady_leak.c")
    daemon.wait_for_verdict(job.pid, "GROWING", never="LEAK")
    wait_for("the alert", daemon.alerts)
    assert daemon.report(job.pid)["captures"] == []


def test_a_fork_storm_raises_no_alarm_and_is_forgotten(start_daemon, start_workload):
    daemon = start_daemon()
    job = start_workload("fork_storm.c")
    assert_stays_unblamed(daemon, [job.pid])
    assert daemon.status()["processes"] < 200  # of the thousands that have come and gone
    job.send()
    job.expect("calm")
    wait_for("ended processes to be dropped", lambda: daemon.status()["processes"] < 10)
    assert daemon.alerts() == []


def test_a_job_that_was_suspended_raises_no_alarm(start_daemon, start_workload):
    daemon = start_daemon()
    job = start_workload("bounded_cache.cpp")
    daemon.wait_until_watched(job.pid)
    job.signal(signal.SIGSTOP)
    time.sleep(25)  # longer than the warm-up, so the cache fills when the process is no longer young
    job.signal(signal.SIGCONT)
    assert_stays_unblamed(daemon, [job.pid], seconds=25)
    assert daemon.alerts() == []
