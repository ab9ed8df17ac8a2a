"""Processes that are read line by line, and always ended."""

import contextlib
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, Self, TypeVar

PATIENCE = 120  # seconds; generous, as it only bounds how long a failure takes

T = TypeVar("T")


def wait_for(what: str, check: Callable[[], T | None], timeout: float = PATIENCE, interval: float = 0.1) -> T:
    """The first true value that `check` returns."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return value


class Lines:
    """Drains a pipe in the background, so that its writer never blocks."""

    def __init__(self, pipe: IO[str] | None) -> None:
        self._lines: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=self._drain, args=[pipe], daemon=True).start()

    def _drain(self, pipe: IO[str] | None) -> None:
        if pipe:
            with pipe:
                for line in pipe:
                    self._lines.put(line.removesuffix("\n"))
        self._lines.put(None)

    def next(self, timeout: float = PATIENCE) -> str:
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError(f"no line came in {timeout:g} s") from None
        if line is None:
            self._lines.put(None)
            raise EOFError("the process closed its output")
        return line

    def rest(self) -> list[str]:
        """Every line until the pipe closes."""
        lines = []
        with contextlib.suppress(EOFError):
            while True:
                lines.append(self.next())
        return lines


class Process:
    """A command in a session of its own, and so a job of its own. Leaving the `with` block ends all of it."""

    def __init__(self, command: Iterable[object], env: dict[str, str] | None = None, **options: Any) -> None:
        options.setdefault("stdout", subprocess.PIPE)
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | (env or {}),
            text=True,
            start_new_session=True,
            stdin=subprocess.PIPE,
            **options,
        )
        self.pid = self.popen.pid
        self.stdout = Lines(self.popen.stdout)
        self.stderr = Lines(self.popen.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def send(self, line: object = "") -> None:
        print(line, file=self.popen.stdin, flush=True)

    def expect(self, line: str) -> None:
        if (found := self.stdout.next()) != line:
            raise AssertionError(f"expected {line!r} from {self.popen.args!r}, and got {found!r}")

    def signal(self, number: int) -> None:
        if self.running():
            os.kill(self.pid, number)

    def exit_code(self) -> int | None:
        """Only `kill` reaps the process, so that its pid cannot pass to a stranger before then."""
        if self.popen.returncode is not None:
            return self.popen.returncode
        if not (end := os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            return None
        return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status

    def running(self) -> bool:
        return self.exit_code() is None

    def wait(self, timeout: float = PATIENCE) -> int | None:
        wait_for(f"{self.popen.args!r} to end", lambda: not self.running(), timeout, interval=0.01)
        return self.exit_code()

    def kill(self) -> None:
        if self.popen.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        if self.popen.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.popen.stdin.close()


def children(pid: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def with_descendants(pid: int) -> list[int]:
    return [pid, *(descendant for child in children(pid) for descendant in with_descendants(child))]


def name_of(pid: int) -> str:
    """Empty once the process is gone."""
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return ""


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def has_ended(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def code_mapping(pid: int, library: str) -> tuple[Path, int, bytes]:
    """A library's file, and the offset and bytes of its instructions as the process sees them."""
    for mapping in Path(f"/proc/{pid}/maps").read_text().splitlines():
        addresses, permissions, offset, *_, path = mapping.split()
        if "x" in permissions and Path(path).name.startswith(library):
            start, end = (int(address, 16) for address in addresses.split("-"))
            with open(f"/proc/{pid}/mem", "rb") as memory:
                memory.seek(start)
                return Path(f"/proc/{pid}/map_files/{start:x}-{end:x}"), int(offset, 16), memory.read(end - start)
    raise LookupError(f"process {pid} has no {library}")


def libc_code(pid: int) -> bytes:
    """A probe is a breakpoint written among these instructions."""
    return code_mapping(pid, "libc.so.6")[2]


def is_probed(pid: int, library: str) -> bool:
    path, offset, code = code_mapping(pid, library)
    with path.open("rb") as file:
        file.seek(offset)
        return not code.startswith(file.read(len(code)))
