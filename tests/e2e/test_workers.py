"""A job's files are read by confined workers, whose failures cost only those files."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.processes import children, name_of, wait_for, with_descendants

USER = 61234


def parsers(daemon):
    return [pid for pid in with_descendants(daemon.process.pid) if name_of(pid) == "leakd-parser"]


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def holdings(daemon):
    """What the daemon and its descendants have open or mapped, as text."""
    held = []
    for pid in with_descendants(daemon.process.pid):
        with contextlib.suppress(OSError):
            held.append(Path(f"/proc/{pid}/maps").read_text())
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    held.append(str(link.readlink()))
    return "\n".join(held)


@pytest.fixture
def home(daemon):
    """A folder that any user can reach, with `job`, which leaks, and `late.so`, which it calls when told."""
    folder = daemon.folder / "home"
    folder.mkdir()
    daemon.folder.chmod(0o755)
    for name, flags in [("job", ["-o", "job"]), ("late", ["-shared", "-fPIC", "-o", "late.so"])]:
        shutil.copy(Path(__file__).parents[1] / f"workloads/own_files/{name}.c", folder)
        subprocess.run(["gcc", "-g", f"{name}.c", *flags], cwd=folder, check=True)
    return folder


def start_job(start, home, library=None, **options):
    job = start(home / "job", library or home / "late.so", **options)
    job.expect("ready")
    return job


def lines(report):
    return {finding["line"]["function"]: finding["line"] for finding in report["findings"]}


def test_a_source_that_the_jobs_user_cannot_read_is_not_shown(start, daemon, home):
    (home / "late.c").chmod(0o600)
    job = start_job(start, home, user=USER)
    job.send()
    with daemon.start_capture(job.pid, "--duration", "4s") as capture:
        assert {Path(f"/proc/{pid}/status").read_text().split("Uid:")[1].split()[0] for pid in parsers(daemon)} == {
            str(USER)
        }
        found = lines(capture.report())
    assert "malloc" in found["keep_early"]["source"]
    assert found["keep_late"]["line"] > 0
    assert not found["keep_late"].get("source")


def test_killed_workers_cost_nothing(start, daemon, home):
    job = start_job(start, home)
    with daemon.start_capture(job.pid, "--duration", "10min") as capture:
        wait_for("the first line", lambda: "keep_early" in lines(daemon.report(job.pid)))
        assert parsers(daemon)
        signal_all(parsers(daemon), signal.SIGKILL)
        job.send()
        wait_for("the second line", lambda: "keep_late" in lines(daemon.report(job.pid)))
        report = capture.interrupt()
    assert "keep_early" in lines(report)
    assert not any("worker" in note for note in report.get("notes", []))


def test_stopped_workers_cost_one_file_and_not_the_capture(start, daemon, home):
    job = start_job(start, home)
    with daemon.start_capture(job.pid, "--duration", "10min") as capture:
        wait_for("the first line", lambda: "keep_early" in lines(daemon.report(job.pid)))
        signal_all(parsers(daemon), signal.SIGSTOP)
        job.send()
        wait_for("a note", lambda: "late.so, as the worker that read it did not" in daemon.output("report", job.pid))
        report = capture.interrupt()
    assert "keep_early" in lines(report)
    assert not any("stalled" in note for note in report["notes"])


@pytest.mark.skipif(not Path("/dev/fuse").exists(), reason="the kernel has no FUSE")
def test_a_file_system_that_hangs_costs_only_its_files(start, daemon, home):
    served = daemon.folder / "served"
    served.mkdir()
    server = start("unshare", "--mount", "bindfs", "-f", home, served)
    wait_for("the mount", Path(f"/proc/{server.pid}/root{served}/late.so").exists)
    job = start("nsenter", "--mount", "--target", server.pid, home / "job", served / "late.so")
    job.expect("ready")
    server.signal(signal.SIGSTOP)
    try:
        report = daemon.capture(job.pid, "--duration", "4s")
    finally:
        server.kill()
    assert "keep_early" in lines(report)
    assert any(f"leakd gave up on {served}/late.so" in note for note in report["notes"])


def test_nothing_of_an_ended_job_stays_open(start, daemon, home):
    job = start_job(start, home)
    with daemon.start_capture(job.pid, "--duration", "10min") as capture:
        wait_for("the first line", lambda: "keep_early" in lines(daemon.report(job.pid)))
        assert str(home) in holdings(daemon)
        job.kill()
        assert "keep_early" in lines(capture.report())
    wait_for("the workers to end", lambda: not children(daemon.process.pid))
    wait_for("the process to be let go", lambda: f"/proc/{job.pid}" not in holdings(daemon))
    assert not any(trace in holdings(daemon) for trace in (str(home), "memfd:"))
    assert "/" not in holdings(daemon).splitlines()
