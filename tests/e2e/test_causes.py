"""Growth that is not in the heap's blocks: its cause, its line, and that the remedy which leakd prints stops it."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

import pytest

from checks import has_a_cause, place
from harness.cgroups import memory_cgroup
from harness.processes import Process, children, name_of, wait_for
from harness.workloads import SOURCES, python_with

STEPS_PER_SECOND = 50
KIB = 1024
# What the job leaves in /dev/shm or as System V segments goes when it ends.
ALONE = ["unshare", "--mount", "--ipc", "sh", "-c", 'mount -t tmpfs -o size=1G shm /dev/shm && exec "$@"', "sh"]
full = pytest.mark.full


def marked(file, mark):
    lines = enumerate((SOURCES / "causes" / file).read_text().splitlines(), 1)
    (number,) = (number for number, line in lines if re.search(rf"(#|//) {mark}$", line))
    return file, number


def causes(report):
    """By their kinds, having checked that they add up."""
    assert sum(cause["share"] for cause in report["causes"]) == pytest.approx(1)
    assert sum(cause["bytes_per_second"] for cause in report["causes"]) == pytest.approx(
        report["growth"]["bytes_per_second"]
    )
    assert report["causes"][-1]["kind"] == "KIND_UNEXPLAINED"
    assert report["causes"][-1]["share"] == pytest.approx(report["unexplained_share"])
    return {cause["kind"].removeprefix("KIND_"): cause for cause in report["causes"]}


@pytest.fixture
def start_case(workloads):
    """Gives the pid of the process that grows, and the cgroup that holds the whole job."""
    with contextlib.ExitStack() as stack:

        def start(file, *arguments, env=None):
            cgroup = stack.enter_context(memory_cgroup(4 << 30))
            stack.callback(wait_for, "the job to end", lambda: not (cgroup.folder / "cgroup.procs").read_text())
            command = workloads.command(f"causes/{file}", python_with("torch" if file == "tensors.py" else "test"))
            job = stack.enter_context(Process(cgroup.command(*ALONE, *command, *arguments), env=env))
            if file.startswith("copies") or file in ("tensors.py", "visits.py"):
                return int(job.stdout.next() or job.pid), cgroup
            wait_for(
                "its start", lambda: str(command[0]) == Path(f"/proc/{job.pid}/cmdline").read_text().split("\0")[0]
            )
            return job.pid, cgroup

        yield start


@pytest.mark.parametrize("case", ["raw", "remap", "break", "queue"])
def test_names_the_line_that_maps(start_case, daemon, case):
    pid, _ = start_case("mappings.c", case)
    report = daemon.capture_until(pid, 7, has_a_cause)
    assert report["verdict"] == "VERDICT_LEAK"
    (finding,) = report["findings"]
    assert (place(finding["line"]), finding["memory"]) == (marked("mappings.c", case), "MEMORY_MAPPING")
    assert finding["bytes_per_second"] == pytest.approx(40 * KIB * STEPS_PER_SECOND, rel=0.3)


def test_a_study_that_loses_its_probes_begins_again(start_case, daemon):
    pid, _ = start_case("mappings.c", "raw")
    with daemon.start_capture(pid, "--duration", "1h"):
        holders = [child for child in children(daemon.process.pid) if name_of(child) == "leakd-probes"]
        os.kill(min(holders), signal.SIGKILL)  # the study starts before the heap's probes
        report = daemon.wait_for_verdict(pid, "LEAK")
    assert place(report["findings"][0]["line"]) == marked("mappings.c", "raw")


def test_addresses_that_hold_no_memory_are_no_growth(start_case, daemon):
    pid, _ = start_case("mappings.c", "nothing")
    report = daemon.capture(pid, "--duration", "5s")
    assert (report["verdict"], report["findings"]) == ("VERDICT_STEADY", [])


def test_system_calls_are_followed_only_for_a_process_that_gains_mappings(start_case, start_workload, daemon):
    def is_following():
        files = [file for child in children(daemon.process.pid) for file in Path(f"/proc/{child}/fdinfo").iterdir()]
        return any("sys_exit" in file.read_text() for file in files)

    with daemon.start_capture(start_workload("steady_leak.c").pid, "--duration", "1m"):
        time.sleep(5)
        assert not is_following()
    with daemon.start_capture(start_case("mappings.c", "partial")[0], "--duration", "1m"):
        time.sleep(1)  # for the first capture's children to go
        wait_for("the tracepoint", is_following)


def test_files_in_dev_shm_that_are_only_visited_are_no_growth(start_case, daemon):
    pid, _ = start_case("visits.py")
    report = daemon.capture(pid, "--duration", "6s")
    assert (report["verdict"], report["findings"]) == ("VERDICT_STEADY", [])


def test_an_allocators_mappings_do_not_count_on_top_of_their_blocks(start_case, start_workload, daemon):
    pid, _ = start_case("mappings.c", "malloc")
    report = daemon.capture(pid, "--duration", "5s")
    assert [place(finding["line"]) for finding in report["findings"]] == [marked("mappings.c", "malloc")]
    assert set(causes(report)) == {"BLOCKS", "UNEXPLAINED"}
    python = start_workload("small_objects.py")
    assert "MAPPINGS" not in causes(daemon.capture(python.pid, "--duration", "8s"))


FIXED = {"arguments": ["fixed"]}
MANY_CORES = {"MALLOC_ARENA_MAX": "256"}  # as by default on 32 of them
# The workload and its case, the line's mark, the cause, the remedy, words of it in the text, and how it is applied.
REMEDIES = [
    ("mappings.c partial", "partial", "MAPPINGS", "UNMAP", "unmap each", FIXED),
    ("threads.c -", "unjoined", "THREAD_STACKS", "JOIN_THREADS", "join or detach", FIXED),
    ("shared.c descriptor", "descriptor", "SHARED_MEMORY", "CLOSE_SHARED", "close its descriptor", FIXED),
    ("shared.c anonymous", "anonymous", "SHARED_MEMORY", "CLOSE_SHARED", "unmap each shared", FIXED),
    ("shared.c file", "file", "SHARED_MEMORY", "UNLINK_SHARED", "shm_unlink", FIXED),
    ("shared.c segment", "segment", "SHARED_MEMORY", "REMOVE_SEGMENTS", "IPC_RMID", FIXED),
    ("copies.py -", "references", "COPY_ON_WRITE", "ARRAYS_FOR_OBJECTS", "NumPy array", FIXED),
    ("copies.c -", "counts", "COPY_ON_WRITE", "WRITE_APART", "apart from", FIXED),
    ("fragments.c large", None, "FRAGMENTATION", "MALLOC_TRIM", "malloc_trim(0)", FIXED),
    ("fragments.c large", None, "FRAGMENTATION", "MMAP_THRESHOLD", "MALLOC_MMAP_THRESHOLD_=65536", {}),
    ("fragments.c arenas", None, "FRAGMENTATION", "ARENA_MAX", "MALLOC_ARENA_MAX=2", {}),
    ("fragments.c small", None, "FRAGMENTATION", "OTHER_ALLOCATOR", "LD_PRELOAD=libjemalloc.so.2", {}),
    ("tensors.py -", "tensors", "SHARED_MEMORY", "CLONE_TENSORS", "clone()", FIXED),
]


@pytest.mark.parametrize(
    "row",
    [pytest.param(row, id=f"{row[3]}-{row[1]}", marks=[full] if "tensors" in row[0] else []) for row in REMEDIES],
)
def test_finds_the_cause_and_its_remedy_stops_it(start_case, daemon, row):
    workload, mark, kind, remedy, words, fix = row
    file, case = workload.split()
    setting = dict([words.split("=")]) if "=" in words else {}
    pid, broken = start_case(file, case, env=MANY_CORES)
    _, fixed = start_case(file, case, *fix.get("arguments", []), env=MANY_CORES | setting)
    time.sleep(1)
    before = [cgroup.anonymous_and_shared_bytes() for cgroup in (broken, fixed)]
    report = daemon.capture_until(pid, 7, has_a_cause)
    grown, left = (
        cgroup.anonymous_and_shared_bytes() - was for cgroup, was in zip((broken, fixed), before, strict=True)
    )

    text = daemon.output("report", pid)
    assert report["verdict"] == f"VERDICT_{kind if kind in ('FRAGMENTATION', 'COPY_ON_WRITE') else 'LEAK'}", text
    assert causes(report)[kind]["share"] > 0.8, text
    assert f"REMEDY_{remedy}" in causes(report)[kind]["remedies"] and words in text
    if mark:
        assert place(report["findings"][0]["line"]) == marked(file, mark)
    assert left < grown / 5


def test_page_faults_are_weaker_evidence(start_case, daemon):
    pid, _ = start_case("several.c", "pool")
    report = daemon.capture_until(pid, 7, lambda report: report["findings"])
    assert report["verdict"] == "VERDICT_GROWING"
    (finding,) = report["findings"]
    assert (place(finding["line"]), finding["cause"]) == (marked("several.c", "touched"), "KIND_PAGE_FAULTS")
    assert "weaker evidence" in daemon.output("report", pid)


def test_one_block_that_keeps_filling_is_a_leak(start_case, daemon):
    pid, _ = start_case("several.c", "block")
    report = daemon.capture_until(pid, 7, has_a_cause)
    assert (report["verdict"], place(report["findings"][0]["line"])) == ("VERDICT_LEAK", marked("several.c", "touched"))


def test_splits_three_causes_at_their_true_rates(start_case, start_daemon):
    pid, _ = start_case("several.c", "three")
    daemon = start_daemon(metrics="127.0.0.1:0")
    daemon.wait_for_verdict(pid, "LEAK")
    wait_for("the capture to end", lambda: daemon.report(pid)["captures"][-1]["ending"], interval=1)
    report = daemon.report(pid)
    print(daemon.output("report", pid))
    truths = {"BLOCKS": ("block", 24), "MAPPINGS": ("mapping", 40), "SHARED_MEMORY": ("shared", 32)}
    lines = {finding["cause"].removeprefix("KIND_"): place(finding["line"]) for finding in report["findings"]}
    assert lines == {kind: marked("several.c", mark) for kind, (mark, _) in truths.items()}
    metrics = daemon.scrape()
    for kind, (_, kibibytes) in truths.items():
        truth = pytest.approx(kibibytes * KIB * STEPS_PER_SECOND, rel=0.15)
        assert causes(report)[kind]["bytes_per_second"] == truth
        (exported,) = re.findall(rf'leakd_job_cause_bytes_per_second{{.*cause="{kind.lower()}"}} (\S+)', metrics)
        assert float(exported) == truth
    assert report["unexplained_share"] < 0.1


def test_notices_what_no_counter_of_the_process_shows(start_case, start_daemon):
    worker, _ = start_case("copies.c", "-")
    files, _ = start_case("shared.c", "file")
    descriptors, _ = start_case("shared.c", "descriptor")
    reserving, _ = start_case("mappings.c", "nothing")
    daemon = start_daemon()
    report = daemon.wait_for_verdict(worker, "COPY_ON_WRITE", never="LEAK")
    assert report["usage"]["copied_bytes"] != "0"

    def limits(pid):
        return {limit["limit"]: limit for limit in daemon.report(pid)["other_limits"]}

    for pid, mark, limit in [(files, "file", "/dev/shm"), (descriptors, "descriptor", "RLIMIT_NOFILE")]:
        assert place(daemon.wait_for_verdict(pid, "LEAK")["findings"][0]["line"]) == marked("shared.c", mark)
        wait_for(limit, lambda pid=pid, limit=limit: limit in limits(pid), interval=1)
    assert int(limits(files)["/dev/shm"]["limit_bytes"]) == 1 << 30

    wait_for("the limit on mappings", lambda: "vm.max_map_count" in limits(reserving), interval=1)
    assert "vm.max_map_count limit reached in" in daemon.output("report", reserving)
    assert daemon.report(reserving)["findings"] == []
    warnings = {alert["suspect"]["process"]["pid"]: alert["suspect"]["limit"] for alert in daemon.alerts()}
    assert warnings[reserving] == "vm.max_map_count"
