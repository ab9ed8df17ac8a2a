"""Jobs whose root is an overlay, with a pid namespace and a seccomp filter, as a container runtime starts them."""

import shutil
from pathlib import Path

import pytest

from checks import assert_blames_marked_line
from harness.daemon import run
from harness.processes import children, is_probed, wait_for
from harness.workloads import SOURCES

USER = 61001
# The image's /usr and the job's /app are layers, which every container shares. Nothing else of the host is there.
ENTER = f"""set -e; root=$1/root; mount -t tmpfs layers "$1"; mkdir -p "$root" "$1/upper" "$1/work"
mount -t overlay -o "lowerdir=$2,upperdir=$1/upper,workdir=$1/work" overlay "$root"; cd "$root"
mount -t overlay -o "lowerdir=$2/usr:/usr" overlay usr; mount -t proc proc proc
pivot_root . old; umount -l /old; shift 2
exec setpriv --reuid {USER} --regid {USER} --clear-groups /app/confine "$@" """


@pytest.fixture
def start_container(start, workloads, tmp_path):
    image = tmp_path / "image"
    for folder in ("app", "usr", "proc", "old"):
        (image / folder).mkdir(parents=True)
    for link in ("bin", "sbin", "lib", "lib64"):
        (image / link).symlink_to(f"usr/{link}")
    for file in (workloads.compiled("confine.c"), workloads.compiled("steady_leak.c"), SOURCES / "demo_training.py"):
        shutil.copy(file, image / "app")

    def start_container(*command):
        job = start("unshare", "--mount", "--pid", "--fork", "sh", "-c", ENTER, "sh", scratch, image, *command)

        def confined():
            statuses = {pid: Path(f"/proc/{pid}/status").read_text() for pid in children(job.pid)}
            return [pid for pid, text in statuses.items() if "Seccomp:\t2" in text and "confine" not in text]

        (pid,) = wait_for("the container to start", confined)
        return job, pid

    (scratch := tmp_path / "scratch").mkdir()
    return start_container


def test_a_container_gets_its_line_and_its_neighbour_no_probe(start_container, daemon):
    (job, pid), (neighbour, neighbours_pid) = (start_container("/app/steady_leak") for _ in range(2))
    job.expect("ready")
    neighbour.expect("ready")
    with daemon.start_capture(pid, "--duration", "6s") as capture:
        assert is_probed(pid, "libc.so.6")
        assert not is_probed(neighbours_pid, "libc.so.6")
        report = capture.report()
    assert_blames_marked_line(report, "steady_leak.c")
    assert report["findings"][0]["line"]["module"] == "/app/steady_leak"
    assert job.running()
    assert neighbour.running()


def test_python_in_a_container_gets_its_line_and_source(start_container, start_daemon):
    job, pid = start_container("/usr/bin/python3", "/app/demo_training.py")
    report = start_daemon().wait_for_verdict(pid, "LEAK")
    assert_blames_marked_line(report, "demo_training.py")
    line = report["findings"][0]["line"]
    assert line["file"] == "/app/demo_training.py"
    assert line["source"].endswith("# LEAK")
    assert job.running()


def test_the_filter_kills(workloads):
    call = "import ctypes; ctypes.CDLL(None).syscall(321)"  # bpf
    assert run(workloads.compiled("confine.c"), "/usr/bin/python3", "-c", call).returncode == -31  # SIGSYS
