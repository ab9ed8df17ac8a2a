"""leakd.v1 as a dashboard meets it: through clients that know nothing but the .proto, or not even that."""

import json
import os
import signal

import pytest

from checks import assert_refused
from harness import BUILD, LEAKD
from harness.api import Api, grpc, refusal
from harness.daemon import run
from harness.processes import children, wait_for
from harness.tls import Authority
from harness.workloads import marked_line


@pytest.fixture
def crowd(start):
    """One job: a shell and 24 sleepers."""
    job = start("sh", "-c", "for _ in $(seq 24); do sleep infinity & done; echo ready; wait")
    job.expect("ready")
    return job


def wait_for_list(api, count, **filters):
    wait_for(f"{count} processes", lambda: api.ListProcesses(filter=filters).total == count)


def pids(rows):
    return [row.process.pid for row in rows]


def test_pages_keep_their_order_while_processes_end(crowd, daemon, connect):
    api = connect(daemon)
    sleepers = sorted(children(crowd.pid), reverse=True)
    request = {"filter": {"job": f"session:{crowd.pid}"}, "order": "ORDER_PID", "reverse": True, "page_size": 10}
    wait_for_list(api, 25, **request["filter"])
    pages = [api.ListProcesses(**request)]
    os.kill(sleepers[0], signal.SIGKILL)
    wait_for_list(api, 24, **request["filter"])
    while pages[-1].next_page_token:
        pages.append(api.ListProcesses(**request, page_token=pages[-1].next_page_token))
    assert [len(page.processes) for page in pages] == [10, 10, 5]
    assert [pid for page in pages for pid in pids(page.processes)] == sorted([crowd.pid, *sleepers], reverse=True)


def test_jobs_are_filtered_and_ordered(crowd, start_workload, daemon, connect):
    large, small = start_workload("sudden_need.c", 60), start_workload("sudden_need.c", 20)
    large.expect("ready")
    small.expect("ready")
    api = connect(daemon)

    def sizes():
        jobs = api.ListJobs(filter={"text": "SUDDEN_need"}, order="ORDER_MEMORY").jobs
        return [(job.leader.pid, job.summary.usage.anonymous_bytes >> 20) for job in jobs]

    wait_for("both jobs, the larger first", lambda: sizes() == [(large.pid, 60), (small.pid, 20)])
    wait_for_list(api, 25, job=f"session:{crowd.pid}")
    reply = api.ListJobs(filter={"job": f"session:{crowd.pid}", "user": "root"}, processes_per_job=3)
    (job,) = reply.jobs
    assert (job.leader.pid, job.process_count, len(job.processes)) == (crowd.pid, 25, 3)
    assert job.summary.sparkline
    assert reply.status.sees_all
    assert api.ListJobs(filter={"user": "65534"}).total == 0
    assert api.ListJobs(filter={"verdicts": ["VERDICT_LEAK"]}).total == 0


def test_a_subject_is_found_by_name_or_job_also_once_it_has_ended(start_workload, daemon, connect):
    first = start_workload("sudden_need.c", env={"SLURM_JOB_ID": "88213"})
    second = start_workload("sudden_need.c")
    api = connect(daemon)
    wait_for_list(api, 2, text="sudden_need")
    assert api.GetReport(subject={"job": "88213"}).process.pid == first.pid
    code, message = refusal(lambda: api.GetReport(subject={"name": "sudden_need"}))
    assert code == "INVALID_ARGUMENT"
    assert str(first.pid) in message
    assert str(second.pid) in message

    first.kill()
    assert api.GetReport(subject={"name": "sudden_need"}).process.pid == second.pid
    report = api.GetReport(subject={"job": "88213"})
    assert (report.process.pid, report.ending.kind) == (first.pid, api.v1.Ending.KIND_EXITED)
    second.kill()
    assert api.GetReport(subject={"name": "sudden_need"}).process.pid == second.pid


def test_a_leak_shows_in_the_list_the_series_and_the_profile(start_workload, daemon, connect):
    job = start_workload("steady_leak.c")
    job.expect("ready")
    api, subject = connect(daemon), {"pid": job.pid}
    assert refusal(lambda: api.GetProfile(subject=subject))[0] == "FAILED_PRECONDITION"
    report = api.capture(job.pid, 6)
    assert report.verdict == api.v1.VERDICT_LEAK
    _, line = marked_line("steady_leak.c")

    worst = api.ListJobs().jobs[0]
    assert (worst.worst_pid, worst.summary.line.line) == (job.pid, line)
    series = api.GetSeries(subject=subject)
    assert series.points[-1].low_bytes > series.points[0].high_bytes
    assert series.points[0].time.seconds <= report.captures[0].started.seconds + 2 <= series.points[-1].time.seconds
    assert series.points[-1].high_bytes < series.ceiling_bytes <= series.limit_bytes

    whole = api.GetProfile(subject=subject)
    heaviest = whole.samples[0]
    assert line in [whole.frames[index].line for index in heaviest.frames]
    assert heaviest.live_bytes == pytest.approx(report.findings[0].live_bytes, rel=0.05)
    assert heaviest.live_bytes / heaviest.live_blocks == pytest.approx(30000, rel=0.05)
    assert [sample for sample in whole.samples if sample.bytes_per_second] == [heaviest]
    middle = whole.moments[len(whole.moments) // 2]
    before = api.GetProfile(subject=subject, at_seconds=middle + 0.001)
    after = api.GetProfile(subject=subject, since_seconds=middle)
    assert before.at_seconds == after.since_seconds == middle
    assert before.samples[0].live_bytes + after.samples[0].live_bytes == heaviest.live_bytes
    assert refusal(lambda: api.GetProfile(subject=subject, at_seconds=float("nan")))[0] == "INVALID_ARGUMENT"


def test_the_lightest_stacks_of_a_profile_are_summed(start_workload, start_daemon, connect):
    job = start_workload("many_stacks.c", 4)
    job.expect("ready")
    api = connect(start_daemon("--watch-only", "--ring-size", "256MiB"))
    capture = api.Capture(pid=job.pid, duration_seconds=100, sample_interval_bytes=1, min_size_bytes=1200)
    next(capture)
    job.send()
    job.expect("done")
    capture.cancel()
    wait_for("the capture to end", lambda: api.GetReport(pid=job.pid).captures[0].ending)
    profile = api.GetProfile(subject={"pid": job.pid})
    assert (len(profile.samples), profile.omitted_stacks) == (4097, 10_000 - 4096)
    assert not profile.samples[0].frames
    assert sum(sample.live_blocks for sample in profile.samples) == 10_000


def test_each_mistake_has_its_status_code(daemon, connect):
    api = connect(daemon)
    for code, call in [
        ("NOT_FOUND", lambda: api.GetReport(subject={"name": "'; DROP TABLE processes; --"})),
        ("NOT_FOUND", lambda: api.GetSeries(subject={"history_id": 2**64 - 1})),
        ("NOT_FOUND", lambda: api.RunChecks(pid=2**22 + 1)),
        ("INVALID_ARGUMENT", lambda: api.GetReport()),
        ("INVALID_ARGUMENT", lambda: api.GetReport(subject={"pod": ""})),
        ("INVALID_ARGUMENT", lambda: api.GetReport(pid=1, subject={"pid": 2})),
        ("INVALID_ARGUMENT", lambda: api.ListJobs(order=99)),
        ("INVALID_ARGUMENT", lambda: api.ListHistory(page_token="next")),
        ("ABORTED", lambda: api.ListProcesses(page_token="1.1")),
        ("PERMISSION_DENIED", lambda: api.GetReport(pid=daemon.process.pid)),
        ("OUT_OF_RANGE", lambda: api.StreamAlerts(after_sequence=2**63)),
        ("RESOURCE_EXHAUSTED", lambda: api.ListJobs(filter={"text": "x" * 5000})),
    ]:
        assert refusal(call)[0] == code
    assert not api.ListHistory().entries


def test_checks_say_what_is_missing_and_how_to_mend_it(start, workloads, daemon, connect):
    api = connect(daemon)

    def flaws(*flags, **options):
        job = start(workloads.compiled("sudden_need.c", *flags), **options)
        job.expect("ready")
        checks = api.RunChecks(pid=job.pid).process
        return {check.name: check.remedy for check in checks if check.state != api.v1.Check.STATE_OK}

    assert flaws() == {}
    assert flaws("-s") == {"symbols": "build with -g"}
    assert flaws("-static") == {}
    assert "dynamically" in flaws("-static", "-s")["allocator"]
    assert flaws(env={"LEAKD_DISABLE": "1"}) == {"watching": "start it without that"}
    machine = {check.name: check for check in api.RunChecks().machine}
    assert "--watch-only" in machine["automatic captures"].remedy
    assert machine["history"].state == machine["OOM kills"].state == api.v1.Check.STATE_OK


def test_health_and_reflection(daemon, connect):
    from grpc_health.v1 import health_pb2, health_pb2_grpc
    from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

    channel = connect(daemon).channel
    for service in ("", "leakd.v1.Leakd"):
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        assert health.status == health.SERVING
    described = ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol("leakd.v1.Leakd")
    assert "ListJobs" in [method.name for method in described.service[0].method]


@pytest.mark.full
def test_grpcurl_needs_no_proto(crowd, daemon):
    def grpcurl(method, *flags):
        reply = run(BUILD / "grpcurl/bin/grpcurl", "-plaintext", *flags, f"unix://{daemon.socket}", method)
        assert reply.returncode == 0, reply.stderr
        return reply.stdout

    assert "leakd.v1.Leakd" in grpcurl("list").split()
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    report = json.loads(grpcurl("leakd.v1.Leakd/GetReport", "-d", json.dumps({"pid": crowd.pid})))
    assert report["process"]["name"] == "sh"


def test_tcp_takes_only_clients_with_a_certificate_from_its_authority(start_daemon, connect, tmp_path):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    address = connect(start_daemon(*ours.daemon_flags())).GetStatus().tcp_address

    def status(certificate=None, key=None):
        pems = [path and path.read_bytes() for path in (ours.certificate, key, certificate)]
        with grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems)) as channel:
            return Api(channel).GetStatus()

    assert status(*ours.issue("dashboard")).sees_all
    assert refusal(lambda: status(*theirs.issue("dashboard")))[0] == "UNAVAILABLE"
    assert refusal(status)[0] == "UNAVAILABLE"
    with grpc.insecure_channel(address) as channel:
        assert refusal(Api(channel).GetStatus)[0] == "UNAVAILABLE"


def test_tcp_is_off_unless_asked_for_and_never_without_tls(daemon, connect, tmp_path):
    assert connect(daemon).GetStatus().tcp_address == ""
    leakd = [LEAKD, "--scope-pid", os.getpid(), "--socket", tmp_path / "socket", "--state-dir", tmp_path]
    leakd += ["--metrics-listen", "off", "--tcp-listen", "127.0.0.1:0"]
    reply = run(*leakd)
    assert reply.returncode == 2
    assert "requires --tls-" in reply.stderr
    certificate, _ = Authority(tmp_path / "tls").issue("leakd")
    reply = run(*leakd, "--tls-cert", certificate, "--tls-key", certificate, "--tls-client-ca", certificate)
    assert_refused(reply, "holds no PRIVATE KEY")
