"""Allocators other than a shared glibc's: preloaded, linked in, or named in the settings."""

import signal

import pytest

from checks import assert_blames_marked_line, assert_blames_nothing
from harness.processes import resident_bytes, wait_for

LIBRARIES = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so.2"}
# The whole archive, so that weak references find its entry points.
ARCHIVES = {
    "jemalloc.a": ["-Wl,--whole-archive", "-l:libjemalloc_pic.a", "-Wl,--no-whole-archive", "-lm"],
    "tcmalloc.a": ["-Wl,--whole-archive", "-l:libtcmalloc_minimal.a", "-Wl,--no-whole-archive", "-lstdc++"],
}
BYTES_WHEN_FILLED = {"full_queue.c": 400_000_000, "bounded_cache.cpp": 100_000_000, "heavy_churn.c": 10_000_000}
POOL = "allocators/own_pool.cpp"


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.fixture
def start_under(start, workloads):
    def start_under(allocator, name, flags=(), arguments=()):
        program = workloads.compiled(name, *flags, *ARCHIVES.get(allocator, []))
        return start(program, *arguments, env={"LD_PRELOAD": LIBRARIES.get(allocator, "")})

    return start_under


def wait_until_filled(job, name):
    wait_for(f"{name} to fill", lambda: resident_bytes(job.pid) > BYTES_WHEN_FILLED.get(name, 3_000_000))


@pytest.mark.parametrize("method", ["session", full("multi"), full("perf")])
@pytest.mark.parametrize("allocator", ["glibc", *LIBRARIES, *ARCHIVES])
def test_counts_every_entry_point_to_the_byte_and_lets_exceptions_pass(start_daemon, start_under, allocator, method):
    daemon = start_daemon("--watch-only", *([] if method == "session" else ["--probe-method", method]))
    # Debian's mimalloc is built as C, and aborts where another allocator would throw.
    arguments = ["calm"] if allocator == "mimalloc" else []
    # The kernel also runs the bystander's probes at each of the job's breakpoints, as the two share their files.
    job, bystander = (start_under(allocator, "allocators/entry_points.cpp", ["-fno-builtin"], arguments) for _ in "12")
    job.expect("ready")
    bystander.expect("ready")
    with (
        daemon.start_capture(bystander.pid, "--duration", "1h"),
        daemon.start_capture(job.pid, "--sample-interval", 1, "--duration", "1h") as capture,
    ):
        job.send()
        own_count = job.stdout.next().split()
        (record,) = capture.interrupt()["captures"]
    assert record["lost_events"] == "0"
    assert [record["live_bytes"], record["live_blocks"]] == own_count
    assert job.running()


def test_reallocarray_counts_as_the_realloc_that_it_reaches(daemon, start_under):
    job = start_under("jemalloc", "allocators/growing_rows.c")
    report = daemon.capture(job.pid, "--duration", "4s")
    assert_blames_marked_line(report, "allocators/growing_rows.c")
    assert report["findings"][0]["bytes_per_second"] < 4e6


@pytest.mark.parametrize("allocator", LIBRARIES)
@pytest.mark.parametrize(
    "workload", ["full_queue.c", *map(full, ["metrics_map.cpp", "loader_threads.c", "realloc_log.c", "sliver.c"])]
)
def test_names_the_leaking_line(start_daemon, start_under, allocator, workload):
    job = start_under(allocator, workload)
    wait_until_filled(job, workload)
    report = start_daemon("--watch-only").capture(job.pid)
    assert_blames_marked_line(report, workload)
    assert report["findings"][0]["memory"] == "MEMORY_HEAP"


@pytest.mark.full
@pytest.mark.parametrize("allocator", LIBRARIES)
@pytest.mark.parametrize("workload", ["heavy_churn.c", "bounded_cache.cpp"])
def test_blames_nothing_in_a_healthy_job(start_daemon, start_under, allocator, workload):
    job = start_under(allocator, workload)
    wait_until_filled(job, workload)
    report = start_daemon("--watch-only").capture(job.pid)
    assert int(report["captures"][0]["samples"]) > 0
    assert_blames_nothing(report)


@pytest.mark.parametrize(
    ("compiler", "flags", "name"),
    [
        ("gcc", ["-static"], "glibc"),
        ("musl-gcc", [], "musl"),
        ("musl-gcc", ["-static"], "musl"),
        full("gcc", ["-static", "-l:libjemalloc.a", "-lm"], "jemalloc"),
        full("gcc", ["-lmimalloc"], "mimalloc"),
    ],
)
def test_names_the_line_however_it_is_linked(daemon, start, workloads, compiler, flags, name):
    job = start(workloads.compiled("steady_leak.c", *flags, compiler=compiler))
    job.expect("ready")
    report = daemon.capture(job.pid, "--duration", "5s")
    assert_blames_marked_line(report, "steady_leak.c")
    assert report["findings"][0]["share"] > 0.8
    assert f"{name} can be probed" in daemon.leakctl("doctor", job.pid).stdout


def test_follows_an_allocator_in_a_stripped_program(daemon, start, workloads):
    job = start(workloads.compiled("leak_on_cue.c", "-s", "-l:libjemalloc_pic.a", "-lm"))
    job.expect("ready")
    with daemon.start_capture(job.pid, "--sample-interval", 1, "--duration", "1h") as capture:
        job.send(20)
        job.expect("done")
        assert capture.interrupt()["captures"][0]["live_bytes"] == str(20 * 40000)


@pytest.mark.parametrize("free", ["pool_free(_, block, size)", "pool_free(_, block)"])
def test_follows_an_allocator_from_the_settings(daemon, start_workload, free):
    job = start_workload(POOL)
    job.expect("ready")
    daemon.config.write_text(f'[[allocator]]\nallocate = "pool_alloc(_, size)"\nfree = "{free}"')
    daemon.process.signal(signal.SIGHUP)
    wait_for("the reload", lambda: "pool_alloc" in daemon.leakctl("doctor", job.pid).stdout)
    report = daemon.capture(job.pid, "--duration", "6s")
    assert_blames_marked_line(report, POOL)
    assert len(report["findings"]) == 1
    assert job.running()


@pytest.mark.parametrize("symbol", ["pool_fre", "pool_version"])
def test_says_which_function_of_the_settings_is_missing(start_daemon, start_workload, symbol):
    job = start_workload(POOL)
    job.expect("ready")
    config = f'[[allocator]]\nallocate = "pool_alloc(_, size)"\nfree = "{symbol}(_, block)"'
    report = start_daemon("--watch-only", config=config).capture(job.pid, "--duration", "1s")
    assert any(f"has no function {symbol}," in note for note in report["notes"])
    assert job.running()
