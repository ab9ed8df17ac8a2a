"""A real memory cgroup, below this process's own."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cgroup:
    folder: Path
    version: int

    def set_limit(self, size: int) -> None:
        (self.folder / ("memory.limit_in_bytes" if self.version == 1 else "memory.max")).write_text(str(size))

    def held_bytes(self) -> int:
        """Without the page cache, and in version 1 without the kernel's memory."""
        counts = dict(line.split() for line in (self.folder / "memory.stat").read_text().splitlines())
        return sum(int(counts[name]) for name in (["rss"] if self.version == 1 else ["anon", "kernel"]))

    def anonymous_and_shared_bytes(self) -> int:
        counts = dict(line.split() for line in (self.folder / "memory.stat").read_text().splitlines())
        return int(counts["rss" if self.version == 1 else "anon"]) + int(counts["shmem"])

    def command(self, *words: object) -> list[object]:
        return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self.folder, *words]


def own_memory_cgroup() -> Cgroup:
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {controller: path.lstrip("/") for _, controllers, path in lines for controller in controllers.split(",")}
    if "memory" in own:
        return Cgroup(Path("/sys/fs/cgroup/memory", own["memory"]), 1)
    # In version 2, a cgroup that holds processes cannot hand out controllers, unless it is the root.
    parent = Path("/sys/fs/cgroup", own[""])
    while "memory" not in (parent / "cgroup.subtree_control").read_text().split():
        if parent == Path("/sys/fs/cgroup"):
            raise LookupError("no cgroup hands out the memory controller")
        parent = parent.parent
    return Cgroup(parent, 2)


@contextlib.contextmanager
def memory_cgroup(limit: int) -> Iterator[Cgroup]:
    """It may not swap. Its processes must have ended by the end of the `with` block, which may remove it itself."""
    parent = own_memory_cgroup()
    cgroup = Cgroup(Path(tempfile.mkdtemp(prefix="leakd-test-", dir=parent.folder)), parent.version)
    try:
        cgroup.set_limit(limit)
        if (swap := cgroup.folder / ("memory.swappiness" if cgroup.version == 1 else "memory.swap.max")).exists():
            swap.write_text("0")
        yield cgroup
    finally:
        if cgroup.folder.exists():
            cgroup.folder.rmdir()
