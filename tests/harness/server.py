"""A Debian 12 server in QEMU, with a disk of its own, a real systemd and Slurm, and no compiler or network."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness import BUILD
from harness.guest import MODULES, qemu_command
from harness.processes import Process

DEBIAN = BUILD / "guest/root"
SLOW_PATIENCE = 900  # seconds, as emulation is some twenty times slower

DISK_MODULES = ["virtio_blk", "crc16", "crc32c_generic", "mbcache", "jbd2", "ext4"]
LATER_MODULES = ["inet_diag", "tcp_diag"]  # a real server loads these on demand

INIT = """
/busybox mkdir -p /dev /disk
/busybox mount -t devtmpfs none /dev
/busybox mount -t ext4 /dev/vda /disk
/busybox mkdir /disk/share
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro share /disk/share
cd /disk/etc
echo node1 >hostname
/busybox cp ../share/agent.service systemd/system
/busybox ln -s ../agent.service systemd/system/multi-user.target.wants
for unit in getty.target timers.target systemd-udev-trigger.service; do
  /busybox ln -s /dev/null systemd/system/$unit
done
exec /busybox switch_root /disk /sbin/init
"""

AGENT_UNIT = """
[Service]
ExecStart=python3 /share/agent.py
"""

# Runs each script that comes over the second serial port.
AGENT = """
import json, subprocess, tty
with open("/dev/ttyS1") as scripts, open("/dev/ttyS1", "w") as replies:
    tty.setraw(scripts)
    print("ready", file=replies, flush=True)
    for line in scripts:
        done = subprocess.run(["sh", "-ec", json.loads(line)], capture_output=True, text=True, errors="replace")
        print(json.dumps([done.returncode, done.stdout, done.stderr]), file=replies, flush=True)
"""


class Server(Process):
    """What is put in `share` is in the guest's /share."""

    def __init__(self, kernel: str, folder: Path) -> None:
        if not DEBIAN.exists():
            raise FileNotFoundError(f"there is no {DEBIAN}: `tools/test --full` installs it")
        self.share = folder / "share"
        self.share.mkdir()
        (self.share / "agent.py").write_text(AGENT)
        (self.share / "agent.service").write_text(AGENT_UNIT)
        self._disk = folder / "disk"
        subprocess.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-d", f"{DEBIAN}/", self._disk, "2G"], check=True)
        qemu = qemu_command(kernel, MODULES + DISK_MODULES + LATER_MODULES, INIT, folder)
        qemu += ["-display", "none", "-serial", f"file:{folder / 'console'}", "-serial", "stdio"]
        qemu += ["-drive", f"file={self._disk},format=raw,if=virtio,cache=unsafe"]
        qemu += ["-virtfs", f"local,path={self.share},mount_tag=share,security_model=none,readonly=on"]
        super().__init__(["nice", "-n5", *qemu])
        try:
            self.stdout.next(SLOW_PATIENCE)
        except (EOFError, TimeoutError):
            self.kill()
            raise RuntimeError(f"the guest did not start:\n{(folder / 'console').read_text()}") from None

    def kill(self) -> None:
        super().kill()
        self._disk.unlink(missing_ok=True)

    def attempt(self, script: str) -> subprocess.CompletedProcess[str]:
        self.send(json.dumps(script))
        return subprocess.CompletedProcess(script, *json.loads(self.stdout.next(SLOW_PATIENCE)))

    def run(self, script: str) -> str:
        """The output of a shell script, each of whose commands must succeed."""
        done = self.attempt(script)
        if done.returncode != 0:
            raise AssertionError(f"{script!r} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def ask(self, words: str) -> Any:
        return json.loads(self.run(f"leakctl {words} --json"))

    def share_dependencies(self, package: Path) -> None:
        """Downloads what the package says it needs and the guest lacks, into /share/dependencies."""
        folder = self.share / "dependencies"
        (folder / "partial").mkdir(parents=True)
        options = [f"Dir::State::status={DEBIAN}/var/lib/dpkg/status", f"Dir::Cache::archives={folder}"]
        options += ["Dir::Cache::pkgcache=", "Debug::NoLocking=true", "APT::Sandbox::User=root"]
        apt = ["apt-get", *(f"-o{option}" for option in options), "install", "-qq", "--no-install-recommends"]
        subprocess.run([*apt, "--download-only", package], check=True)
