"""Each way to install leakd gives one that finds a leak, away from this checkout. For the .deb, see test_server.py."""

import json
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from checks import assert_first_finding_is_marked
from harness import BUILD, LEAKD, ROOT
from harness.daemon import WITHOUT_DAEMON, run
from harness.packages import pack
from harness.processes import PATIENCE
from harness.server import DEBIAN

GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv))\.so")


def assert_finds_the_leak(prefix, start_workload):
    job = start_workload("steady_leak.c")
    job.expect("ready")
    reply = run(*WITHOUT_DAEMON, prefix / "bin/leakctl", "capture", job.pid, "--duration", "5s", "--json", cwd="/")
    assert reply.returncode == 0, reply.stderr
    assert_first_finding_is_marked(json.loads(reply.stdout), "steady_leak.c")


def assert_finds_its_library(prefix):
    reply = run(prefix / "bin/leakctl", "run", "--cupti", "--", "printenv", "CUDA_INJECTION64_PATH")
    assert reply.stdout == f"{prefix}/lib/libleakd_cupti.so\n", reply.stderr


def test_cmake_installs_every_part(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path], check=True)
    files = {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*")}
    documented = set(
        re.findall(r"(?m)^\| `((?:bin|lib|libexec|share)/[^`]*?)/?`", (ROOT / "docs/installing.md").read_text())
    )
    assert "lib/systemd/system/leakd.service" in documented
    assert documented - files == {"lib/leakd"}
    assert_finds_its_library(tmp_path)


def test_the_tarball_runs_anywhere_on_its_own_libraries(start_workload, tmp_path):
    (prefix := tmp_path / "any place").mkdir()
    subprocess.run(["tar", "-C", prefix, "--strip-components=1", "-xf", pack("TGZ", tmp_path)], check=True)
    loaded = re.findall(r"(\S+) => (.*) \(", run("ldd", *prefix.glob("bin/*")).stdout)
    foreign = [name for name, path in loaded if not Path(path).is_relative_to(prefix)]
    assert "libc.so.6" in foreign
    assert [name for name in foreign if not GLIBC.match(name)] == []
    assert_finds_the_leak(prefix, start_workload)
    assert_finds_its_library(prefix)


def test_the_daemon_tells_its_service_manager_how_it_is(start_daemon, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager_double:
        manager_double.bind(str(tmp_path / "notify"))
        manager_double.settimeout(PATIENCE)
        daemon = start_daemon(launcher=["env", f"NOTIFY_SOCKET={tmp_path}/notify", "WATCHDOG_USEC=6000000", LEAKD])
        assert manager_double.recv(4096).startswith(b"READY=1\nSTATUS=watching")
        assert [manager_double.recv(4096) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        daemon.process.signal(signal.SIGTERM)
        while (message := manager_double.recv(4096)) == b"WATCHDOG=1":
            pass
        assert (message, daemon.process.wait()) == (b"STOPPING=1", 0)


@pytest.mark.full
def test_a_clone_builds_and_installs(start_workload, tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)
    subprocess.run([clone / "tools/build"], check=True)
    subprocess.run(["cmake", "--install", clone / "build", "--prefix", prefix], check=True)
    shutil.rmtree(clone)
    assert_finds_the_leak(prefix, start_workload)


def in_image(folder, *words, setup=":"):
    """The command that runs with Debian and what has been added to it as its root, and this machine's processes."""
    script = f"""set -e; cd "$0"; mkdir -p upper work root
        mount -t overlay -o lowerdir={DEBIAN.resolve()},upperdir=upper,workdir=work overlay root; cd root
        for shared in proc sys dev; do mount --rbind /$shared $shared; done
        mkdir -p old; pivot_root . old; {setup}; umount -l old; exec "$@" """
    return ["unshare", "--mount", "sh", "-c", script, folder, *words]


@pytest.mark.full
def test_the_steps_of_the_container_recipe_give_a_daemon(start_workload, start_daemon, tmp_path):
    """No container engine runs them, and the guest's Debian stands in for the base image."""
    text = (ROOT / "deploy/container/Containerfile").read_text().replace("\\\n", "")
    steps = re.findall(r"(?m)^([A-Z]+) (.*)", text)
    assert [step for step, _ in steps] == ["FROM", "COPY", "RUN", "ENV", "ENTRYPOINT"]
    _, copy, install, environment, entry_point = (words for _, words in steps)
    context = pack("DEB", tmp_path / "context").parent
    subprocess.run(in_image(tmp_path, "sh", "-c", install, setup=f"cp old{context}/{copy}"), check=True)

    scratch = "mount --bind old/tmp /tmp; mount -t tmpfs scratch /var/tmp"
    words = ["env", *environment.split(), *json.loads(entry_point)]
    daemon = start_daemon(launcher=in_image(tmp_path, *words, setup=f"{scratch}; mount -o remount,bind,ro /"))
    report = daemon.wait_for_verdict(start_workload("steady_leak.c").pid, "LEAK")
    assert_first_finding_is_marked(report, "steady_leak.c")
    assert report["findings"][0]["line"]["source"].endswith("// LEAK")
