"""The sampler in a job: it must not harm it, and the daemon must follow it by itself."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from checks import assert_blames_marked_line, place
from harness import gpu
from harness.daemon import run
from harness.processes import children, is_probed, wait_for
from harness.sampler import PRELOAD, SAMPLER, holders, measure_known_lines
from harness.workloads import SOURCES, marked_line

OTHER_ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
OTHER_PYTHONS = [python for python in os.environ.get("LEAKD_TEST_PYTHONS", "").split(":") if python]


def wait_until_sampled(daemon, pid):
    daemon.wait_until_watched(pid)
    wait_for("the sampler's probe", lambda: "live" in daemon.report(pid).get("sampling", {}), interval=0.3)


def test_needs_only_an_old_c_library():
    needs = run("objdump", "-p", SAMPLER).stdout
    assert set(re.findall(r"NEEDED\s+(\S+)", needs)) == {"libc.so.6", "libdl.so.2"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 17


@pytest.mark.parametrize("allocator", ["", *OTHER_ALLOCATORS])
def test_leaves_a_job_sound_at_odd_moments(start_daemon, workloads, allocator):
    program = workloads.compiled("sampled/odd_moments.c", "-lm")
    env = os.environ | {"LD_PRELOAD": allocator, "TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD": str(2**63 - 1)}
    reply = run(*start_daemon().command("run", program), env=env)
    assert (reply.returncode, reply.stdout) == (0, "sound\n"), reply.stderr
    assert "The heap's peak was" in reply.stderr


@pytest.mark.parametrize(
    ("flags", "preload", "message"),
    [
        (["-fsanitize=address"], "", "a sanitizer owns its heap"),
        (["-fsanitize=thread"], "", "a sanitizer owns its heap"),
        (["-Wl,-u,malloc", "-l:libjemalloc.a", "-lm"], "", "another malloc is found before"),
        ([], "libjemalloc.so.2", "another malloc is found before"),
    ],
)
def test_says_why_it_cannot_sample(start_daemon, start, workloads, flags, preload, message):
    daemon = start_daemon()
    libraries = run("g++", "-print-file-name=libasan.so").stdout.strip()
    env = {"LD_PRELOAD": f"{preload}:{SAMPLER}", "LD_LIBRARY_PATH": str(Path(libraries).parent)}
    job = start(workloads.compiled("sampled/pair_turns.c", *flags), 2, env=env)
    job.expect("ready")
    daemon.wait_until_watched(job.pid)
    wait_for("the reason", lambda: message in daemon.output("report", job.pid))
    job.send(3)
    assert float(job.stdout.next().split()[0]) > 0
    assert not is_probed(job.pid, SAMPLER.name)


@pytest.mark.parametrize("allocator", ["", *(pytest.param(name, marks=pytest.mark.full) for name in OTHER_ALLOCATORS)])
def test_measures_each_line(start_daemon, start, workloads, allocator):
    daemon = start_daemon()
    program = workloads.compiled("sampled/known_lines.c")
    job = start(*daemon.command("run", "--no-summary", program), env={"LD_PRELOAD": allocator})
    errors = measure_known_lines(daemon, job, "known_lines.c")
    assert len(errors) == 6
    # On a machine so busy that the ring fills, the stated error is larger.
    assert all(abs(error) < max(0.05, 4.5 * stated) and stated < 0.1 for error, stated in errors.values()), errors


@pytest.mark.parametrize("python", [sys.executable, *(pytest.param(p, marks=pytest.mark.full) for p in OTHER_PYTHONS)])
def test_measures_each_python_line(start_daemon, start, python):
    daemon = start_daemon()
    job = start(*daemon.command("run", "--no-summary", python, SOURCES / "sampled/known_lines.py"))
    errors = measure_known_lines(daemon, job, "known_lines.py")
    assert len(errors) == 3
    assert all(abs(error) < max(0.05, 4.5 * stated) and stated < 0.1 for error, stated in errors.values()), errors


@pytest.mark.parametrize("allocator", OTHER_ALLOCATORS)
def test_counts_new_once_under_another_allocator(start_daemon, workloads, allocator, tmp_path):
    command = start_daemon().command("run", "-o", tmp_path / "run.json", workloads.compiled("sampled/news.cpp"))
    reply = run(*command, env=os.environ | {"LD_PRELOAD": allocator})
    assert reply.returncode == 0, reply.stderr
    peak = json.loads((tmp_path / "run.json").read_text())["sampling"]["peak"]
    held = holders(peak)[marked_line("sampled/news.cpp")]
    assert int(held["live_bytes"]) == pytest.approx(20e6, abs=4.5 * int(held["live_error_bytes"]))
    assert int(peak["bytes"]) < 40e6


def test_counts_once_with_two_samplers(start_daemon, start, workloads, tmp_path):
    daemon = start_daemon()
    command = daemon.command("run", "--no-summary", workloads.compiled("sampled/known_lines.c"))
    job = start(*command, env={"LD_PRELOAD": shutil.copy(SAMPLER, tmp_path)})
    errors = measure_known_lines(daemon, job, "known_lines.c")
    assert all(abs(error) < max(0.05, 4.5 * stated) for error, stated in errors.values()), errors


def test_serves_a_new_that_comes_before_any_malloc(workloads):
    library = workloads.compiled("sampled/early_new.c", "-shared", "-fPIC", "-l:libmimalloc.so.2")
    preload = f"{SAMPLER.with_stem('libleakd_sampler_cxx')}:libmimalloc.so.2:{library}"
    assert run("/bin/true", env=os.environ | {"LD_PRELOAD": preload}).returncode == 0


def test_does_not_wait_by_the_clock_of_another_machine():
    far_off = {"LEAKD_WAIT_UNTIL": str(10**9), "LEAKD_DISABLE": "1"}
    script = "b = bytearray(8 << 20); print(open('/proc/self/status').read())"
    status = run(sys.executable, "-c", script, env=os.environ | PRELOAD | far_off).stdout
    # A wait is thousands of short sleeps.
    assert int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", status)[1]) < 500


def test_shows_the_line_that_holds_memory(start_daemon, start_workload):
    daemon = start_daemon()
    job = start_workload("steady_leak.c", env=PRELOAD)
    wait_until_sampled(daemon, job.pid)

    def heavy_lines():
        live = holders(daemon.report(job.pid)["sampling"]["live"])
        return [line for line, holder in live.items() if int(holder["live_bytes"]) > 4 << 20]

    assert wait_for("a holder", heavy_lines, interval=1) == [marked_line("steady_leak.c")]


def test_names_leaks_with_no_capture(start_daemon, start_workload):
    daemon = start_daemon(metrics="127.0.0.1:0")
    leaking = {name: start_workload(name, env=PRELOAD) for name in ("sliver.c", "small_objects.py", "realloc_log.c")}
    healthy = [start_workload(name, env=PRELOAD) for name in ("heavy_churn.c", "deep_queue.py")]
    for name, job in leaking.items():
        report = daemon.wait_for_verdict(job.pid, "LEAK")
        assert_blames_marked_line(report, name)
        assert report["captures"] == []
    wait_for("the alerts", lambda: len(daemon.alerts()) == len(leaking))
    assert [daemon.report(job.pid)["findings"] for job in healthy] == [[], []]
    assert len(re.findall(r'leakd_job_verdict{.*verdict="leak".*} 1', daemon.scrape())) == len(leaking)


def test_names_a_mapping_with_no_capture(start_daemon, start, workloads):
    daemon = start_daemon()
    job = start(*workloads.command("causes/mappings.c"), "partial", env=PRELOAD)
    report = daemon.wait_for_verdict(job.pid, "LEAK")
    assert (report["findings"][0]["memory"], report["captures"]) == ("MEMORY_MAPPING", [])
    assert report["findings"][0]["line"]["source"].endswith("// partial")


def test_picks_a_job_up_again_after_a_restart(start_daemon, start_workload):
    """The queue filled unseen. As it turns over, its line seems to grow four times as fast as the leak."""
    daemon = start_daemon()
    job = start_workload("full_queue.c", env=PRELOAD)
    wait_until_sampled(daemon, job.pid)
    daemon.stop()
    assert not is_probed(job.pid, SAMPLER.name)
    daemon.start()
    report = daemon.wait_for_verdict(job.pid, "LEAK")
    assert_blames_marked_line(report, "full_queue.c")
    assert report["captures"] == []
    assert int(report["sampling"]["live"]["earlier_bytes"]) > 0
    assert int(report["sampling"]["live"]["bytes"]) > 350e6


def test_follows_exec_and_fork(start_daemon, start):
    daemon = start_daemon()
    script = (
        "import os, sys; inherited = bytes(50 << 20); os.fork() and os.wait(); input(); own = bytes(30 << 20); input()"
    )
    job = start("sh", "-c", 'sleep 0.1; exec env "$@"', "sh", sys.executable, "-c", script, env=PRELOAD)
    wait_until_sampled(daemon, job.pid)
    (child,) = wait_for("the fork", lambda: children(job.pid))
    wait_until_sampled(daemon, child)
    job.send()

    def own_line():
        live = daemon.report(child)["sampling"]["live"]
        return int(holders(live).get(("<string>", 1), {}).get("live_bytes", 0)) >= 30 << 20 and live

    assert int(wait_for("the child's block", own_line)["earlier_bytes"]) == pytest.approx(52 << 20, rel=0.05)


def test_makes_good_the_frees_that_a_stopped_daemon_missed(start_daemon, start):
    daemon = start_daemon()
    script = "input(); held = bytes(90 << 20); input(); del held; print('freed', flush=True); input()"
    job = start(sys.executable, "-c", f"weights = bytes(4 << 20); {script}", env=PRELOAD)
    wait_until_sampled(daemon, job.pid)

    def live_bytes():
        return int(daemon.report(job.pid)["sampling"]["live"]["bytes"])

    job.send()
    wait_for("the block", lambda: live_bytes() > 90 << 20)
    daemon.process.signal(signal.SIGSTOP)
    wait_for("the lease to end", lambda: not is_probed(job.pid, SAMPLER.name))
    job.send()
    job.expect("freed")
    daemon.process.signal(signal.SIGCONT)
    wait_for("the ledger to be put right", lambda: live_bytes() < 20 << 20)


def test_outlasts_a_job_that_lies(start_daemon, start_workload):
    daemon = start_daemon()
    job = start_workload("sampled/liar.c", env=PRELOAD)
    job.expect("ready")
    wait_until_sampled(daemon, job.pid)
    job.send()
    job.expect("done")
    wait_for("its samples", lambda: int(daemon.report(job.pid)["sampling"]["samples"]) > 1000)
    assert "The heap's peak was" in daemon.output("report", job.pid)


@pytest.mark.full
def test_leaves_objects_from_free_lists_to_a_capture(start_daemon, start_workload):
    daemon = start_daemon()
    job = start_workload("sampled/kept_tuples.py", env=PRELOAD)
    report = daemon.wait_for_verdict(job.pid, "LEAK", timeout=240)
    assert place(report["findings"][0]["line"]) == marked_line("sampled/kept_tuples.py")
    assert report["captures"]


def test_names_a_leak_in_pytorchs_pool(start_daemon, start, workloads, tmp_path):
    machine = gpu.Machine(tmp_path)
    daemon = start_daemon(launcher=machine.launcher())
    job = start(gpu.program(workloads, "pool_job.c"), "leak-in-cache", env=machine.environment(**PRELOAD))
    job.expect("ready")
    wait_for("the pool's probe", lambda: is_probed(job.pid, "libc10.so"))
    job.send()
    report = daemon.wait_for_verdict(job.pid, "LEAK")
    (finding,) = report["findings"]
    assert (finding["memory"], place(finding["line"])) == ("MEMORY_POOL", gpu.marked("pool_job.c"))
    assert finding["bytes_per_second"] == pytest.approx(gpu.POOL_RATE, rel=0.1)
    assert report["captures"] == []


@pytest.mark.full
@pytest.mark.parametrize(
    "suite",
    ["test_threading", "test_subprocess", *(f"test_multiprocessing_{way}" for way in ("fork", "spawn", "forkserver"))],
)
def test_cpythons_own_tests_give_the_same_results(start_daemon, tmp_path, suite):
    def results(*launcher):
        listing = tmp_path / "results.xml"
        command = [*launcher, "/usr/bin/python3", "-m", "test", "--junit-xml", listing, suite]
        reply = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1200, cwd=tmp_path)
        cases = ElementTree.parse(listing).iter("testcase")
        bad = ("error", "failure", "skipped")
        return {case.get("name"): [part.tag for part in case if part.tag in bad] for case in cases}, reply.stderr

    alone, _ = results()
    sampled, summary = results(*start_daemon().command("run"))
    assert sampled == alone
    assert sum(not faults for faults in alone.values()) > 100
    assert "The heap's peak was" in summary
    print(suite, len(alone), "tests,", sum(map(bool, alone.values())), "skipped or failing in both")
