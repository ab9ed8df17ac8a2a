"""Runs a command under another kernel, in QEMU's software emulation. The guest sees this machine's files, read-only."""

import lzma
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, ROOT

# In the order of their dependencies. A kernel that has one built in has no file for it.
MODULES = ["virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci", "netfs", "fscache"]
MODULES += ["9pnet", "9pnet_virtio", "9p", "overlay"]

# With these features, the kernel and libc copy memory by `rep movsb`, which is emulated a byte at a time.
PROCESSOR = "max,-erms,-fsrm,-la57"

HOST_AS_ROOT = """
/busybox mkdir /host
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,cache=loose,msize=512000,ro host /host
for mount in proc:proc sysfs:sys devtmpfs:dev tmpfs:run tmpfs:var/tmp cgroup2:sys/fs/cgroup; do
  /busybox mount -t ${{mount%:*}} none /host/${{mount#*:}}
done
/busybox mkdir /host/dev/shm
/busybox mount -t tmpfs none /host/dev/shm
/busybox ip link set lo up
echo +memory >/host/sys/fs/cgroup/cgroup.subtree_control
exec /busybox switch_root /host /bin/sh -c {script}
"""


def pack_initramfs(kernel: Path, modules: list[str], init: str, folder: Path) -> Path:
    root = folder / "initramfs"
    root.mkdir()
    shutil.copy("/bin/busybox", root)
    for place, name in enumerate(modules):
        for module in kernel.glob(f"**/{name}.ko*"):
            packed = module.read_bytes()
            (root / f"{place:02}.ko").write_bytes(lzma.decompress(packed) if module.suffix == ".xz" else packed)
    (root / "init").write_text(f"#!/busybox sh\nfor module in /*.ko; do /busybox insmod $module; done\n{init}")
    (root / "init").chmod(0o755)
    archive = folder / "initramfs.cpio"
    with archive.open("wb") as output:
        names = "\n".join(os.listdir(root)).encode()
        subprocess.run(["busybox", "cpio", "-o", "-H", "newc"], input=names, cwd=root, stdout=output, check=True)
    return archive


def qemu_command(version: str, modules: list[str], init: str, folder: Path) -> list[str]:
    """Boots a kernel with no network, loads the modules and runs the script `init`, which has only /busybox."""
    kernel = BUILD / "kernels" / version
    images = list(kernel.glob("boot/vmlinuz-*"))
    if not images:
        raise FileNotFoundError(f"there is no kernel in {kernel}: `tools/test --full` unpacks it")
    qemu = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", PROCESSOR, "-m", "2G", "-no-reboot", "-nic", "none"]
    qemu += ["-kernel", str(images[0]), "-initrd", str(pack_initramfs(kernel, modules, init, folder))]
    # At fixed addresses, the code that QEMU has translated serves a program's next run too.
    return [*qemu, "-append", "console=ttyS0 quiet panic=1 mitigations=off init_on_alloc=0 norandmaps"]


def run_in_guest(version: str, command: list[object], folder: Path, timeout: float = 1200) -> str:
    """The guest's console. Its last words are "exit code N"."""
    words = ["env", f"PATH={os.environ['PATH']}", "TMPDIR=/var/tmp", "PYTHONDONTWRITEBYTECODE=1", "EMULATED=1"]
    words += map(str, command)
    script = (
        f"cd {shlex.quote(str(ROOT))}; {shlex.join(words)}; echo exit code $?; echo o >/proc/sysrq-trigger; sleep 9"
    )
    qemu = [*qemu_command(version, MODULES, HOST_AS_ROOT.format(script=shlex.quote(script)), folder), "-nographic"]
    qemu += ["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]
    with (folder / "console").open("wb") as console:  # a file, to be followed while it runs
        subprocess.run(qemu, stdin=subprocess.DEVNULL, stdout=console, timeout=timeout, check=True)
    return (folder / "console").read_text(errors="replace")
