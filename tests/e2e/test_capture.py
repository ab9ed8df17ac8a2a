"""A capture on request, of a native program that is already running."""

import signal

import pytest

from checks import assert_blames_marked_line, assert_blames_nothing, assert_first_finding_is_marked, place
from harness.processes import children, libc_code, resident_bytes, wait_for
from harness.workloads import marked_line

NATIVE_LEAKS = ["loader_threads.c", "plugin_host.c", "realloc_log.c", "metrics_map.cpp", "sliver.c", "full_queue.c"]
BYTES_WHEN_FILLED = {"full_queue.c": 400_000_000, "bounded_cache.cpp": 100_000_000, "heavy_churn.c": 10_000_000}
METHODS = ["session", "multi", "perf"]


@pytest.fixture
def start_filled(start_workload):
    def start(name):
        job = start_workload(name)
        wait_for(f"{name} to fill", lambda: resident_bytes(job.pid) > BYTES_WHEN_FILLED.get(name, 3_000_000))
        return job

    return start


@pytest.fixture(params=METHODS)
def daemon_of_each_method(request, start_daemon, daemon):
    best = daemon.status()["probe_method"]
    daemon.stop()
    if METHODS.index(request.param) < METHODS.index(best):
        pytest.skip(f"the best that this kernel has is {best}")
    chosen = start_daemon("--watch-only", "--probe-method", request.param)
    assert chosen.status()["probe_method"] == request.param
    return chosen


@pytest.mark.parametrize("workload", NATIVE_LEAKS)
def test_names_the_leaking_line(start_filled, start_daemon, workload):
    job = start_filled(workload)
    report = start_daemon("--watch-only").capture(job.pid)
    assert_blames_marked_line(report, workload)
    assert report["findings"][0]["memory"] == "MEMORY_HEAP"
    assert report["captures"][0]["whole_stack_share"] >= 0.99
    assert job.running()


@pytest.mark.parametrize("workload", ["heavy_churn.c", "bounded_cache.cpp"])
def test_blames_nothing_in_a_healthy_job(start_filled, start_daemon, workload):
    job = start_filled(workload)
    report = start_daemon("--watch-only").capture(job.pid)
    assert int(report["captures"][0]["samples"]) > 0
    assert_blames_nothing(report)


def test_counts_every_allocator_to_the_byte(daemon_of_each_method, start, workloads):
    job = start(workloads.compiled("every_allocator.c", "-fno-builtin"))
    job.expect("ready")
    with daemon_of_each_method.start_capture(job.pid, "--sample-interval", 1, "--duration", "1h") as capture:
        job.send()
        own_count = job.stdout.next().split()
        (record,) = capture.interrupt()["captures"]
    assert record["lost_events"] == "0"
    assert [record["live_bytes"], record["live_blocks"]] == own_count


@pytest.mark.parametrize(
    ("bounds", "blocks"),
    [(["--min-size", 40000, "--max-size", 40000], 20), (["--min-size", 40001], 0), (["--max-size", "39KiB"], 0)],
)
def test_samples_only_the_sizes_asked_for(daemon, start_workload, bounds, blocks):
    job = start_workload("leak_on_cue.c")
    job.expect("ready")
    with daemon.start_capture(job.pid, "--sample-interval", 1, "--duration", "1m", *bounds) as capture:
        job.send(20)
        job.expect("done")
        assert int(capture.interrupt()["captures"][0]["live_blocks"]) == blocks


def test_sees_into_mount_and_pid_namespaces(daemon, start, workloads, tmp_path):
    # The program and its C library exist only in the namespace, where its pid is 1.
    script = """mount -t tmpfs private "$1" && cp "$2" "$(gcc -print-file-name=libc.so.6)" "$1" &&
                LD_LIBRARY_PATH=$1 exec "$1/steady_leak" """
    program = workloads.compiled("steady_leak.c")
    job = start("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh", tmp_path, program)
    job.expect("ready")
    (pid,) = children(job.pid)
    report = daemon.capture(pid, "--duration", "6s")
    assert_blames_marked_line(report, "steady_leak.c")
    assert report["findings"][0]["line"]["module"] == str(tmp_path / "steady_leak")
    assert not any(tmp_path.iterdir())


def test_follows_dlopen(daemon, start_workload):
    job = start_workload("late_plugin.c")
    job.expect("ready")
    with daemon.start_capture(job.pid) as capture:
        job.send()
        report = capture.report()
    assert_blames_marked_line(report, "late_plugin.c")
    assert report["captures"][0]["whole_stack_share"] >= 0.99


def test_follows_exec(daemon, start, workloads):
    job = start("sh", "-c", 'echo waiting; read cue; exec "$0"', workloads.compiled("steady_leak.c"))
    job.expect("waiting")
    with daemon.start_capture(job.pid) as capture:
        job.send()
        report = capture.report()
    assert report["process"]["name"] == "steady_leak"
    assert_blames_marked_line(report, "steady_leak.c")


def test_reports_on_a_job_that_exits_in_mid_capture(daemon, start_workload):
    job = start_workload("leak_on_cue.c")
    job.expect("ready")
    with daemon.start_capture(job.pid, "--sample-interval", 1, "--duration", "1h") as capture:
        job.send(300)
        job.popen.stdin.close()
        assert job.wait() == 0
        report = capture.report()
    assert report["incomplete"]
    assert report["notes"]
    assert 0 < int(report["captures"][0]["live_blocks"]) <= 300  # the last moments before an exit are left out
    assert_first_finding_is_marked(report, "leak_on_cue.c")

    wait_for("the job's end to be noticed", lambda: daemon.report(job.pid)["process"]["ended"])
    assert place(daemon.report(job.pid)["findings"][0]["line"]) == marked_line("leak_on_cue.c")


def test_ctrl_c_stops_probing_and_prints_what_was_seen(daemon, start_workload):
    job = start_workload("leak_on_cue.c")
    job.expect("ready")
    unprobed = libc_code(job.pid)
    with daemon.start_capture(job.pid, "--sample-interval", 1, "--duration", "1h") as capture:
        job.send(300)
        job.expect("done")
        assert libc_code(job.pid) != unprobed
        report = capture.interrupt()
    assert libc_code(job.pid) == unprobed
    assert report["captures"][0]["live_bytes"] == str(300 * 40000)
    assert_first_finding_is_marked(report, "leak_on_cue.c")


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM], ids=lambda blow: blow.name)
def test_probes_come_off_when_the_daemon_fails(daemon_of_each_method, start_workload, blow):
    daemon = daemon_of_each_method
    job = start_workload("steady_leak.c")
    job.expect("ready")
    unprobed = libc_code(job.pid)
    with daemon.start_capture(job.pid, "--duration", "1h"):
        assert libc_code(job.pid) != unprobed
        daemon.process.signal(blow)
        try:
            # It takes about 3 s at most. The rest is room for a busy machine.
            wait_for("the probes to come off", lambda: libc_code(job.pid) == unprobed, timeout=10)
        finally:
            daemon.process.signal(signal.SIGCONT)
    if blow != signal.SIGSTOP:
        assert daemon.process.wait() == (0 if blow == signal.SIGTERM else -blow)
    assert job.running()


def test_probes_come_off_when_the_client_is_killed(daemon, start_workload):
    job = start_workload("steady_leak.c")
    job.expect("ready")
    unprobed = libc_code(job.pid)
    with daemon.start_capture(job.pid, "--duration", "1h"):
        assert libc_code(job.pid) != unprobed
    wait_for("the probes to come off", lambda: libc_code(job.pid) == unprobed)


@pytest.mark.parametrize("method", ["session", "multi"])
def test_a_child_forked_during_a_capture_is_cleared_of_probes(start_daemon, start_workload, method):
    daemon = start_daemon("--watch-only", "--probe-method", method)
    if daemon.status()["probe_method"] != method:
        pytest.skip(f"this kernel lacks {method} links")
    job = start_workload("fork_on_cue.c")
    job.expect("ready")
    unprobed = libc_code(job.pid)
    with daemon.start_capture(job.pid, "--duration", "1h") as capture:
        for _ in range(2):
            job.send()
            child = int(job.stdout.next())
            wait_for("the child's probes to come off", lambda child=child: libc_code(child) == unprobed)
        assert libc_code(job.pid) != unprobed
        assert not capture.interrupt()["incomplete"]


def test_a_recycled_pid_is_a_new_process(daemon, start, start_workload, workloads):
    job = start_workload("steady_leak.c")
    job.expect("ready")
    assert_blames_marked_line(daemon.capture(job.pid, "--duration", "4s"), "steady_leak.c")
    job.kill()
    start(workloads.compiled("take_pid.c"), job.pid).expect("ready")
    report = daemon.report(job.pid)
    assert report["process"]["name"] == "take_pid"
    assert (report["findings"], report["captures"], report["process"]["ended"]) == ([], [], False)
