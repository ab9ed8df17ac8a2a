"""What cannot be captured is refused with its cause and remedy, or reported as incomplete. The job is never harmed."""

import errno
import shutil
import struct
import tempfile
from pathlib import Path

import pytest

from checks import assert_blames_marked_line, assert_blames_nothing, assert_refused
from harness import LEAKD
from harness.processes import resident_bytes, wait_for

NOBODY = 65534
NO_SUCH_PID = 2**22 + 1  # beyond the kernel's largest


@pytest.fixture
def leaking_job(start_workload):
    job = start_workload("steady_leak.c")
    job.expect("ready")
    return job


@pytest.fixture
def program_copy(workloads, tmp_path):
    return Path(shutil.copy(workloads.compiled("steady_leak.c"), tmp_path))


def hiding(folder, then="true"):
    """Launches leakd in a mount namespace of its own, where the folder is empty."""
    return ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs hidden {folder} && {then} && exec "$@"', "sh", LEAKD]


def assert_cannot_probe(daemon, pid, *patterns):
    status = daemon.status()
    assert status["probe_method"] == ""
    reply = daemon.leakctl("capture", pid)
    assert_refused(reply, *patterns)
    assert status["probe_problem"] in reply.stderr


@pytest.mark.parametrize("command", ["capture", "report"])
def test_no_such_process(daemon, command):
    assert_refused(daemon.leakctl(command, NO_SUCH_PID), str(NO_SUCH_PID))


def test_process_outside_the_scope(start_daemon, start):
    watched, stranger = start("sleep", "infinity"), start("sleep", "infinity")
    daemon = start_daemon("--watch-only", scope=watched.pid)
    assert_refused(daemon.leakctl("capture", stranger.pid), "scope")


@pytest.mark.parametrize("flags", [["--duration", "2h"], ["--duration", "10ms"], ["--min-size", 9, "--max-size", 8]])
def test_senseless_request(daemon, leaking_job, flags):
    assert_refused(
        daemon.leakctl("capture", leaking_job.pid, *flags), "1 s to 1 h" if "--duration" in flags else "size"
    )


def test_second_capture_of_one_process(daemon, leaking_job):
    with daemon.start_capture(leaking_job.pid, "--duration", "1h") as first:
        assert_refused(daemon.leakctl("capture", leaking_job.pid), "being captured", "wait")
        assert len(first.interrupt()["captures"]) == 1


def test_no_privilege(start_daemon, start):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        daemon = start_daemon(launcher=[shutil.copy(LEAKD, folder)], user=NOBODY)
    job = start("sleep", "infinity", user=NOBODY)
    assert_cannot_probe(daemon, job.pid, "root")


def test_no_btf(start_daemon, leaking_job):
    daemon = start_daemon(launcher=hiding("/sys/kernel/btf"))
    assert_cannot_probe(daemon, leaking_job.pid, "CONFIG_DEBUG_INFO_BTF")


def test_lockdown(start_daemon, leaking_job):
    if not Path("/sys/kernel/security").is_dir():
        pytest.skip("this kernel has no securityfs")
    # Real lockdown lasts until a reboot, so only the file that announces it is replaced.
    announce = "echo 'none integrity [confidentiality]' > /sys/kernel/security/lockdown"
    daemon = start_daemon(launcher=hiding("/sys/kernel/security", then=announce))
    assert_cannot_probe(daemon, leaking_job.pid, "lockdown", "integrity")


def test_static_program(daemon, start, workloads):
    job = start(workloads.compiled("steady_leak.c", "-static", "-s"))
    job.expect("ready")
    assert_refused(daemon.leakctl("capture", job.pid), "static")
    assert job.running()


def test_32_bit_program(daemon, start, workloads):
    try:
        job = start(workloads.compiled("idle_32_bit.c", "-m32", "-nostdlib", "-static"))
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        pytest.skip("this kernel runs no 32-bit programs")
    assert_refused(daemon.leakctl("capture", job.pid), "32-bit")
    assert job.running()


def test_deleted_and_replaced_program_keeps_its_lines(daemon, start, workloads, program_copy):
    job = start(program_copy)
    job.expect("ready")
    program_copy.unlink()
    shutil.copy(workloads.compiled("sliver.c"), program_copy)
    assert_blames_marked_line(daemon.capture(job.pid, "--duration", "6s"), "steady_leak.c")


def test_corrupt_program_is_named_by_offset(daemon, start, program_copy):
    # What the loader does not read becomes rubbish: symbols, debug information and the section table.
    image = program_copy.read_bytes()
    (table,), (entries,) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<H", image, 56)
    loaded = max(sum(struct.unpack_from("<8xQ16xQ", image, table + 56 * entry)) for entry in range(entries))
    program_copy.write_bytes(image[:loaded].ljust(len(image), b"\xa5"))
    job = start(program_copy)
    job.expect("ready")

    report = daemon.capture(job.pid, "--duration", "6s")
    own = [frame for frame in report["findings"][0]["stack"] if frame["module"] == str(program_copy)]
    assert (own[0]["function"], own[0]["file"], own[0]["line"]) == ("", "", 0)
    assert 0 < int(own[0]["offset"]) < loaded
    assert job.running()


def test_lost_frees_never_show_as_a_leak(start_daemon, start_workload):
    job = start_workload("heavy_churn.c")
    wait_for("the working set to fill", lambda: resident_bytes(job.pid) > 10_000_000)
    daemon = start_daemon("--watch-only", "--ring-size", "256KiB")
    report = daemon.capture(job.pid, "--sample-interval", 1, "--duration", "5s")
    assert report["incomplete"]
    assert int(report["captures"][0]["lost_events"]) > 0
    assert any("lost" in note for note in report["notes"])
    assert_blames_nothing(report)
    assert job.running()


def test_a_full_map_never_shows_as_a_leak(daemon, start_workload):
    job = start_workload("many_blocks.c")
    job.expect("ready")
    with daemon.start_capture(job.pid, "--sample-interval", 1, "--duration", "1h") as capture:
        job.send()
        job.expect("done")
        report = capture.interrupt()
    assert report["incomplete"]
    assert int(report["captures"][0]["lost_events"]) > 0
    assert report["captures"][0]["live_blocks"] == "0"
    assert_blames_nothing(report)
