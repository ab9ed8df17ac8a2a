"""Why a job died can be asked after the job, its files and the daemon that saw it are all gone."""

import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from harness import LEAKD
from harness.api import refusal
from harness.cgroups import memory_cgroup
from harness.processes import resident_bytes, wait_for
from harness.workloads import marked_line

MIB = 1 << 20


@pytest.fixture
def cgroup():
    with memory_cgroup(1024 * MIB) as made:
        yield made


def history_of(api, job):
    def entries():
        return [entry for entry in api.ListHistory().entries if entry.process.pid == job.pid]

    (entry,) = wait_for("its entry in the history", entries, interval=0.5)
    return entry


def end_a_large_job(start_workload, api):
    job = start_workload("sudden_need.c", 110)
    job.expect("ready")
    wait_for("its size", lambda: api.GetReport(pid=job.pid).usage.anonymous_bytes > 100 * MIB)
    job.kill()
    assert api.GetReport(pid=job.pid).process.ended
    return job


@pytest.mark.parametrize("daemon_dies", ["after the kill", "before the kill", "and is back for the kill"])
def test_the_line_of_a_killed_job_outlasts_the_daemon(
    cgroup, start, workloads, start_daemon, connect, tmp_path, daemon_dies
):
    program = Path(shutil.copy(workloads.compiled("steady_leak.c"), tmp_path))
    job = start(*cgroup.command(program))
    job.expect("ready")
    daemon = start_daemon()
    api = connect(daemon)
    next(alert for alert in api.StreamAlerts(follow=True) if alert.suspect.HasField("line"))
    assert not api.ListHistory(filter={"text": "steady_leak"}).entries  # a read waits for what is being written
    if daemon_dies != "after the kill":
        daemon.process.kill()
    if daemon_dies == "and is back for the kill":
        daemon.start()

    limit = (resident_bytes(job.pid) // MIB + 8) * MIB
    cgroup.set_limit(limit)
    assert job.wait() == -signal.SIGKILL
    program.unlink()
    cgroup.folder.rmdir()
    if daemon_dies != "before the kill":
        history_of(connect(daemon), job)
        daemon.process.kill()
    daemon.start()

    api = connect(daemon)
    report = api.GetReport(subject={"name": "steady_leak"})
    assert (report.process.pid, report.verdict) == (job.pid, api.v1.VERDICT_LEAK)
    line = report.findings[0].line
    assert (Path(line.file).name, line.line, line.function) == (*marked_line("steady_leak.c"), "main")
    assert "malloc" in line.source
    ending = report.ending
    assert (ending.kind, ending.cause) == (ending.KIND_OOM_KILLED, ending.CAUSE_LEAK), ending.evidence
    assert ending.limit.endswith(cgroup.folder.name)
    assert ending.limit_bytes == limit
    assert ending.peak_bytes == pytest.approx(limit, rel=0.1)

    subject = {"history_id": history_of(api, job).history_id}
    assert api.GetReport(subject=subject) == report == api.GetReport(pid=job.pid)
    assert api.GetSeries(subject=subject).points[-1].high_bytes == ending.peak_bytes
    profile = api.GetProfile(subject=subject)
    assert line.line in [profile.frames[index].line for index in profile.samples[0].frames]


@pytest.mark.parametrize(("usual_mib", "cause"), [(20, "CAUSE_SPIKE"), (116, "CAUSE_LIMIT_TOO_LOW")])
def test_a_kill_without_a_leak_is_put_down_to_its_cause(cgroup, start, workloads, daemon, connect, usual_mib, cause):
    api = connect(daemon)
    cgroup.set_limit(128 * MIB)
    command = cgroup.command(workloads.compiled("sudden_need.c"), usual_mib)
    began = time.monotonic()
    job = start(*command)
    job.expect("ready")
    wait_for("a sample", lambda: api.GetReport(pid=job.pid).usage.anonymous_bytes >= usual_mib * MIB)
    time.sleep(8 + 2 * (time.monotonic() - began))  # so that it has been level for most of its life
    job.send()
    assert job.wait() == -signal.SIGKILL
    ending = history_of(api, job).ending
    assert (ending.kind, ending.Cause.Name(ending.cause)) == (ending.KIND_OOM_KILLED, cause), ending.evidence


def test_history_has_the_latest_first_and_no_other_kill_is_an_oom_kill(start_workload, daemon, connect):
    api = connect(daemon)
    jobs = [end_a_large_job(start_workload, api) for _ in range(3)]
    daemon.stop()
    assert (daemon.folder / "history.db").stat().st_mode & 0o777 == 0o600
    daemon.start()
    api = connect(daemon)
    request = {"filter": {"text": "sudden_need"}, "page_size": 2}
    first = api.ListHistory(**request)
    second = api.ListHistory(**request, page_token=first.next_page_token)
    entries = [*first.entries, *second.entries]
    assert [entry.process.pid for entry in entries] == [job.pid for job in reversed(jobs)]
    assert second.next_page_token == ""
    assert {entry.ending.kind for entry in entries} == {api.v1.Ending.KIND_EXITED}
    assert not api.ListHistory(oom_kills_only=True).entries


def test_a_corrupt_history_is_kept_and_a_new_one_begun(start_workload, daemon, connect):
    daemon.stop()
    rubbish = b"not a database\n" * 1000
    (daemon.folder / "history.db").write_bytes(rubbish)
    daemon.start()
    assert (daemon.folder / "history.db.corrupt-1").read_bytes() == rubbish
    assert "history.db.corrupt-1" in daemon.log()
    api = connect(daemon)
    assert history_of(api, end_a_large_job(start_workload, api))


def test_a_full_disk_stops_nothing_and_loses_nothing(start_workload, start_daemon, connect, tmp_path):
    # The small disk is in a mount namespace of the daemon's own.
    script = f'mount -t tmpfs -o size=1m small {tmp_path} && exec "$@"'
    daemon = start_daemon(launcher=["unshare", "--mount", "sh", "-c", script, "sh", LEAKD], state=tmp_path)
    api = connect(daemon)
    before = end_a_large_job(start_workload, api)
    history_of(api, before)
    filler = Path(f"/proc/{daemon.process.pid}/root{tmp_path}/filler")
    subprocess.run(["dd", "if=/dev/zero", f"of={filler}"], capture_output=True)

    during = end_a_large_job(start_workload, api)
    assert "full" in wait_for("the problem to show", lambda: api.GetStatus().history_problem)
    assert history_of(api, before)
    assert api.GetReport(pid=during.pid).ending.peak_bytes > 100 * MIB
    filler.unlink()
    assert history_of(api, during)
    assert api.GetStatus().history_problem == ""


def test_the_history_of_a_later_release_is_left_alone(daemon, connect):
    daemon.stop()
    path = daemon.folder / "history.db"
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = path.read_bytes()
    daemon.start()
    api = connect(daemon)
    assert "upgrade leakd" in api.GetStatus().history_problem
    assert refusal(api.ListHistory)[0] == "FAILED_PRECONDITION"
    assert api.ListProcesses().total > 0
    assert path.read_bytes() == before


def test_alert_numbers_rise_even_if_the_clock_has_gone_back(daemon, connect):
    def last_sequence():
        return int(dict(connect(daemon).StreamAlerts().initial_metadata())["leakd-last-sequence"])

    before = last_sequence()
    daemon.stop()
    # As if the daemon had run while the clock was a day ahead.
    day = 24 * 3600 * 1000
    database = sqlite3.connect(daemon.folder / "history.db", isolation_level=None)
    database.execute("UPDATE alerts SET reserved_sequence = reserved_sequence + ?", [day])
    database.close()
    daemon.start()
    assert last_sequence() > before + day
