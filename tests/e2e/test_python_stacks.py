"""Python lines through the real probes, for Debian's interpreter and those in LEAKD_TEST_PYTHONS."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from checks import has_a_cause, place
from harness.processes import children, has_ended, name_of, wait_for
from harness.workloads import SOURCES

WORKLOADS = SOURCES / "python_stacks"
DEBIAN = "/usr/bin/python3"
PYTHONS = [DEBIAN, *filter(None, os.environ.get("LEAKD_TEST_PYTHONS", "").split(":"))]
ONLY_MARKED_SIZE = ["--sample-interval", 1, "--min-size", 3001, "--max-size", 3001, "--duration", "3s"]

each_queue = pytest.mark.parametrize("kind", ["queued_dicts", "queued_lists"])
each_python = pytest.mark.parametrize("python", PYTHONS)


def python_frames(frames):
    return [frame for frame in frames if frame["language"] == "LANGUAGE_PYTHON"]


def traceback_of(frames):
    return [[frame["file"], frame["line"], frame["function"]] for frame in python_frames(frames)]


def share_of_known_stacks(finding, known):
    others = finding["other_stacks"]
    rates = [finding["bytes_per_second"] - sum(stack["bytes_per_second"] for stack in others)]
    rates += [stack["bytes_per_second"] for stack in others]
    stacks = [finding["stack"], *(stack["frames"] for stack in others)]
    right = sum(rate for rate, stack in zip(rates, stacks, strict=True) if traceback_of(stack) in known)
    return right / finding["bytes_per_second"]


@each_python
def test_stacks_equal_the_interpreters_own(start, daemon, python, record_property):
    job = start(python, WORKLOADS / "shapes.py")
    known = json.loads(job.stdout.next())
    job.expect("ready")
    with daemon.start_capture(job.pid, *ONLY_MARKED_SIZE) as capture:
        job.send()
        report = capture.report()

    samples = int(report["captures"][0]["live_blocks"])
    right = sum(int(finding["live_blocks"]) * share_of_known_stacks(finding, known) for finding in report["findings"])
    record_property("right", f"{right:.0f} of {samples}")
    assert samples >= 500
    assert right >= 0.999 * samples
    assert len(report["findings"]) == len({tuple(stack[0]) for stack in known})

    (sorting,) = (finding["stack"] for finding in report["findings"] if finding["line"]["function"] == "compare")
    functions = [frame["function"] for frame in sorting]
    between = sorting[functions.index("compare") : functions.index("callback")]
    assert any(frame["module"].endswith("libc.so.6") for frame in between)
    assert not any("EvalFrameDefault" in function for function in functions)


def marked(name, word):
    lines = enumerate((WORKLOADS / name).read_text().splitlines(), 1)
    (number,) = (number for number, line in lines if line.endswith(f"# {word}"))
    return name, number


def start_keeping(start, python, *arguments):
    ask = "import sysconfig; print(sysconfig.get_config_var('Py_GIL_DISABLED'))"
    if subprocess.check_output([python, "-c", ask], text=True).strip() == "1":
        pytest.skip("a free-threaded build has no pymalloc")
    job = start(python, WORKLOADS / "kept_objects.py", *arguments)
    job.expect("ready")
    return job


def assert_blames_kept(report, kind):
    lines = [place(finding["line"]) for finding in report["findings"]]
    assert lines[:1] == [marked("kept_objects.py", kind)], report["notes"]
    assert set(lines[1:]) <= {marked("kept_objects.py", "holders")}


@each_python
@pytest.mark.parametrize("kind", ["dicts", "tuples", "lists", "floats", "strings", "instances"])
def test_small_objects_go_to_their_own_line(start, daemon, python, kind):
    report = daemon.capture_until(start_keeping(start, python, kind).pid, 8, has_a_cause)
    assert_blames_kept(report, kind)
    assert report["python_types"]


def test_small_objects_of_threads_that_start_later(start, daemon):
    job = start_keeping(start, DEBIAN, "dicts", "in-threads")
    assert_blames_kept(daemon.capture_until(job.pid, 8, has_a_cause), "dicts")


def test_buffers_that_numpy_recycles_go_to_their_own_line(start, daemon):
    job = start_keeping(start, sys.executable, "arrays")
    report = daemon.capture_until(job.pid, 8, has_a_cause)
    assert_blames_kept(report, "arrays")
    assert report["findings"][0]["share"] > 0.6


@each_python
@each_queue
def test_a_short_queue_of_the_same_type_is_not_blamed(start, daemon, python, kind):
    job = start_keeping(start, python, kind, 5000)
    assert_blames_kept(daemon.capture_until(job.pid, 12, has_a_cause), kind)


@each_python
@each_queue
def test_a_queue_that_outlasts_the_capture_gets_no_line(start, daemon, python, kind):
    job = start_keeping(start, python, kind, 300_000)
    report = daemon.capture(job.pid, "--duration", "10s")
    assert {place(finding["line"]) for finding in report["findings"]} <= {marked("kept_objects.py", "holders")}
    assert report["verdict"] != "VERDICT_LEAK"


def test_free_lists_over_malloc_get_no_wrong_line(start, daemon):
    job = start(DEBIAN, WORKLOADS / "kept_objects.py", "dicts", env={"PYTHONMALLOC": "malloc"})
    job.expect("ready")
    report = daemon.capture(job.pid, "--duration", "5s")
    assert {place(finding["line"]) for finding in report["findings"]} <= {marked("kept_objects.py", "holders")}
    assert has_note(report, "PYTHONMALLOC")


def test_watchpoints_come_off_when_the_daemon_stops(start, daemon):
    def holders():
        return [pid for pid in children(daemon.process.pid) if not has_ended(pid) and name_of(pid) == "leakd-probes"]

    def holds_watchpoints(pid):
        with contextlib.suppress(OSError):
            return any("perf_event" in str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir())

    job = start_keeping(start, DEBIAN, "dicts")
    with daemon.start_capture(job.pid, "--duration", "60s"):
        wait_for("the watchpoints", lambda: len(holders()) == 2 and any(map(holds_watchpoints, holders())))
        daemon.process.signal(signal.SIGSTOP)
        try:
            wait_for("the leases to end", lambda: not holders())
        finally:
            daemon.process.signal(signal.SIGCONT)
    assert job.running()


def capture_awkward(start, daemon, python, scene, script=WORKLOADS / "awkward.py", once_ready=lambda: None):
    job = start(python, script, scene, env={"PYTHONUTF8": "1"})
    job.expect("ready")
    once_ready()
    report = daemon.capture(job.pid, *ONLY_MARKED_SIZE)
    assert job.running()
    return report


def has_note(report, pattern):
    return any(re.search(pattern, note) for note in report["notes"])


@each_python
def test_deep_recursion_keeps_the_innermost_line(start, daemon, python):
    report = capture_awkward(start, daemon, python, "deep")
    assert place(report["findings"][0]["line"]) == marked("awkward.py", "deep")
    assert has_note(report, "deeper than")


@each_python
def test_names_need_not_be_ascii(start, daemon, python):
    line = capture_awkward(start, daemon, python, "names")["findings"][0]["line"]
    assert (line["file"], line["function"], line["line"]) == ("<细胞 🐍>", "größe", 2)


@each_python
def test_code_that_is_freed_and_reused_never_gives_a_wrong_line(start, daemon, python):
    report = capture_awkward(start, daemon, python, "reused")
    assert int(report["captures"][0]["samples"]) > 100
    for finding in report["findings"]:
        for stack in [finding["stack"], *(other["frames"] for other in finding["other_stacks"])]:
            assert traceback_of(stack)[:1] in ([], [["<leaky>", 3, "<module>"]])


def test_an_edited_file_keeps_its_line_and_loses_its_text(start, daemon, tmp_path):
    script = tmp_path / "awkward.py"
    script.write_text((WORKLOADS / "awkward.py").read_text())

    def edit():
        script.write_text("# moved down\n" + script.read_text())

    report = capture_awkward(start, daemon, DEBIAN, "forked", script, edit)
    line = report["findings"][0]["line"]
    assert (place(line), line["source"]) == (marked("awkward.py", "plain"), "")
    assert has_note(report, "changed since")


def test_a_forked_worker_quotes_its_line(start, daemon):
    job = start(DEBIAN, WORKLOADS / "awkward.py", "forked")
    job.expect("ready")
    (worker,) = children(job.pid)
    assert daemon.capture(worker, *ONLY_MARKED_SIZE)["findings"][0]["line"]["source"].endswith("# plain")


def test_a_native_thread_shows_the_main_threads_line(start, daemon, workloads):
    job = start(
        DEBIAN, WORKLOADS / "awkward.py", "engine", workloads.compiled("python_stacks/engine.c", "-shared", "-fPIC")
    )
    job.expect("ready")
    finding = daemon.capture(job.pid, *ONLY_MARKED_SIZE)["findings"][0]
    assert finding["line"]["function"] == "run_engine"
    assert finding["thread"]["name"] == "engine"
    assert place(finding["thread"]["main_thread"]) == marked("awkward.py", "waiting")


def test_finds_the_thread_state_under_any_key(start, daemon, workloads):
    library = workloads.compiled("python_stacks/many_keys.c", "-shared", "-fPIC")
    job = start(DEBIAN, WORKLOADS / "awkward.py", "deep", env={"LD_PRELOAD": str(library)})
    job.expect("ready")
    assert place(daemon.capture(job.pid, *ONLY_MARKED_SIZE)["findings"][0]["line"]) == marked("awkward.py", "deep")


def test_an_unknown_interpreter_gives_native_frames_and_a_note(start, daemon, workloads):
    job = start(workloads.compiled("python_stacks/future_python.c", "-rdynamic"))
    job.expect("ready")
    report = daemon.capture(job.pid, *ONLY_MARKED_SIZE)
    assert report["findings"][0]["line"]["function"] == "PyEval_EvalCode"
    assert has_note(report, r"native frames only.*3\.99")
