"""Two users share a daemon. Neither can learn about or slow the other's job through the API."""

import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

from harness import gpu
from harness.api import grpc, refusal
from harness.processes import children, is_probed, libc_code, wait_for
from harness.workloads import marked_line

ONE, OTHER, OPERATORS = 61001, 61002, 61003
NO_SUCH_PID = 2**22 + 1


@pytest.fixture
def program(workloads):
    """program("steady_leak.c", "name") gives a copy that any user can run."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield lambda source, name: Path(shutil.copy(workloads.compiled(source), Path(folder, name)))


@pytest.fixture
def start_as(start, program):
    def start_as(uid, name, source="steady_leak.c", **options):
        job = start(program(source, name), user=uid, group=uid, extra_groups=[], **options)
        job.expect("ready")
        return job

    return start_as


def assert_hidden(api, kind, value):
    """Each call answers just as it does for what was never there."""
    absent = NO_SUCH_PID if isinstance(value, int) else "absent"
    calls = [api.GetReport, api.GetSeries, api.GetProfile]
    calls = [lambda wanted, call=call: call(subject={kind: wanted}) for call in calls]
    if kind == "pid":
        calls += [lambda pid: api.Capture(pid=pid), lambda pid: api.RunChecks(pid=pid)]
    for call in calls:
        (code, message), (_, usual) = (patiently(call, wanted) for wanted in (value, absent))
        assert (code, message) == ("NOT_FOUND", usual.replace(str(absent), str(value)))


def patiently(call, wanted):
    def answer():
        code, message = refusal(lambda: call(wanted))
        return code != "RESOURCE_EXHAUSTED" and (code, message)

    return wait_for("the allowance to refill", answer, interval=0.5)


def test_a_user_learns_nothing_of_the_job_of_another(start_as, start_daemon, connect):
    own = start_as(ONE, "own_job")
    secret = start_as(OTHER, "secret_job", env={"SLURM_JOB_ID": "4711"})
    daemon = start_daemon("--watch-only")
    root, one, other = connect(daemon), connect(daemon, ONE), connect(daemon, OTHER)

    untouched = libc_code(secret.pid)
    assert_hidden(one, "pid", secret.pid)
    assert libc_code(secret.pid) == untouched
    assert not root.GetReport(pid=secret.pid).captures
    assert other.capture(secret.pid, 6).findings[0].line.line == marked_line("steady_leak.c")[1]
    assert_hidden(one, "name", "secret_job")
    assert_hidden(one, "job", "4711")

    def alerted(api):
        return {alert.suspect.process.pid for alert in api.StreamAlerts(after_sequence=0)}

    wait_for("an alert on each", lambda: alerted(root) >= {own.pid, secret.pid}, interval=1)
    assert (alerted(one), alerted(other)) == ({own.pid}, {secret.pid})
    status, processes = one.GetStatus(), one.ListProcesses()
    assert [suspect.process.pid for suspect in status.suspects] == [own.pid]
    assert {row.process.uid for row in processes.processes} == {ONE}
    assert status.processes == processes.total
    assert "secret" not in f"{status} {one.ListJobs()} {one.RunChecks()}"
    assert one.ListJobs(filter={"user": str(OTHER)}).total == 0
    token = other.ListProcesses(page_size=1).next_page_token
    assert refusal(lambda: one.ListProcesses(page_token=token))[0] == "ABORTED"

    secret.kill()
    (entry,) = wait_for("its history", lambda: other.ListHistory().entries, interval=1)
    assert entry.process.pid == secret.pid
    assert not one.ListHistory().entries
    assert_hidden(one, "history_id", entry.history_id)
    assert_hidden(one, "name", "secret_job")
    assert refusal(lambda: one.GetReport(pid=secret.pid))[0] == "NOT_FOUND"


def test_a_shared_job_shows_each_user_only_their_part(start, program, daemon, connect):
    script = 'for user; do setpriv --reuid $user --regid $user --clear-groups "$0" $((user % 10 * 20)) <&3 & done; wait'
    job = start("sh", "-c", f"exec 3<&0; {script}", program("sudden_need.c", "worker"), ONE, OTHER)
    job.expect("ready")
    job.expect("ready")
    root, one = connect(daemon), connect(daemon, ONE)
    subject = {"job": f"session:{job.pid}"}
    wait_for("all of it", lambda: any(row.summary.usage.anonymous_bytes >> 20 == 60 for row in root.ListJobs().jobs))

    (row,) = one.ListJobs(filter=subject).jobs
    assert (row.leader.uid, row.process_count, row.summary.usage.anonymous_bytes >> 20) == (ONE, 1, 20)
    part = one.GetReport(subject=subject).job
    assert (part.processes, len(part.members), part.usage.anonymous_bytes >> 20) == (1, 1, 20)
    assert max(point.high_bytes for point in one.GetSeries(subject=subject, whole_job=True).points) >> 20 == 20
    assert len(root.GetReport(subject=subject).job.members) == 1 + len(children(job.pid))


def test_the_alert_of_a_shared_job_stays_hidden_after_its_end(start, program, daemon, connect):
    become = "setpriv --reuid {0} --regid {0} --clear-groups".format
    workers = f'while sleep 0.5; do {become(OTHER)} "$0" 2 <&3 & done'
    job = start("sh", "-c", f"exec 3<&0; {workers} & exec {become(ONE)} sleep 1000", program("sudden_need.c", "worker"))
    (alert,) = wait_for("the alert", daemon.alerts, interval=1)
    assert (alert["whole_job"], alert["suspect"]["process"]["uid"]) == (True, ONE)
    job.kill()
    wait_for("its end", lambda: not daemon.alerts())
    assert [*connect(daemon).StreamAlerts(after_sequence=0)]
    assert [*connect(daemon, ONE).StreamAlerts(after_sequence=0)] == []


def test_a_privileged_program_is_hidden_from_the_user_who_started_it(start, program, daemon, connect):
    # The kernel makes a program that its user may not read undumpable, as it does one that is setuid.
    unreadable = program("sudden_need.c", "unreadable")
    unreadable.chmod(0o711)
    job = start("sh", "-c", 'exec "$0"', unreadable, user=ONE, group=ONE, extra_groups=[])
    job.expect("ready")
    process = connect(daemon).GetReport(pid=job.pid).process
    assert (process.uid, process.privileged) == (ONE, True)
    assert_hidden(connect(daemon, ONE), "pid", job.pid)


def test_a_user_captures_within_a_cap(start_as, start_daemon, connect):
    first, second = start_as(ONE, "first", "sudden_need.c"), start_as(ONE, "second", "sudden_need.c")
    theirs = start_as(OTHER, "theirs", "sudden_need.c")
    daemon = start_daemon("--watch-only", config='[access]\nuser_capture = "100s"\n')
    one, other = connect(daemon, ONE), connect(daemon, OTHER)
    code, message = refusal(lambda: one.Capture(pid=first.pid, duration_seconds=101))
    assert code == "PERMISSION_DENIED"
    assert "1 min 40 s" in message

    running = one.Capture(pid=first.pid, duration_seconds=100)
    next(running)
    assert refusal(lambda: one.Capture(pid=second.pid)) == (
        "RESOURCE_EXHAUSTED",
        "you have a capture running; wait for it to end",
    )
    assert (one.GetStatus().active_captures, other.GetStatus().active_captures) == (1, 0)
    assert other.capture(theirs.pid, 1).captures
    running.cancel()


def test_a_user_who_asks_too_much_is_refused_and_the_other_is_served(daemon, connect):
    one, other = connect(daemon, ONE), connect(daemon, OTHER)

    def is_refused():
        try:
            one.RunChecks()
        except grpc.RpcError as error:
            return error.code().name, error.details()

    code, message = wait_for("a refusal", is_refused, interval=0)
    assert code == "RESOURCE_EXHAUSTED"
    assert "too many requests" in message
    assert other.RunChecks().machine

    streams = [one.StreamAlerts(follow=True) for _ in range(40)]
    refused = wait_for("a stream to be refused", lambda: [stream for stream in streams if stream.done()])
    assert refused[0].code().name == "RESOURCE_EXHAUSTED"
    assert other.GetStatus().version


def test_the_configured_group_sees_all_until_it_is_taken_away(start_as, start_daemon, connect):
    job = start_as(OTHER, "theirs", "sudden_need.c")
    daemon = start_daemon("--watch-only", config=f"[access]\ngroup = {OPERATORS}\n")
    operator = connect(daemon, ONE, (OPERATORS,))
    assert operator.GetReport(pid=job.pid).process.uid == OTHER
    assert not connect(daemon, ONE).GetStatus().sees_all

    daemon.config.write_text("")
    os.kill(daemon.process.pid, signal.SIGHUP)
    wait_for("the reload", lambda: not operator.GetStatus().sees_all)
    assert refusal(lambda: operator.GetReport(pid=job.pid))[0] == "NOT_FOUND"


def test_a_new_owner_is_not_shown_the_stacks_of_the_last(start, workloads, start_daemon, connect, tmp_path):
    daemon = start_daemon()
    root, one = connect(daemon), connect(daemon, ONE)
    job = start(gpu.program(workloads, "new_owner.c"), ONE, env=gpu.Machine(tmp_path).environment())
    job.expect("ready")
    wait_for("standing probes", lambda: is_probed(job.pid, "libc.so.6"))
    job.send()
    with daemon.start_capture(job.pid, "--duration", "1h") as capture:
        wait_for("its stacks", lambda: (seen := root.GetReport(pid=job.pid)).findings and seen.out_of_memory.stack)
        job.send()
        assert "changed its user" in capture.report()["captures"][-1]["ending"]
    for _ in range(3):
        assert "new_owner.c" not in str(one.GetReport(pid=job.pid))
        time.sleep(1)
    assert refusal(lambda: one.GetProfile(subject={"pid": job.pid}))[0] == "FAILED_PRECONDITION"
