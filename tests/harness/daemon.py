"""A leakd that sees only this process's descendants, and leakctl pointed at it."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from harness import LEAKCTL, LEAKD
from harness.processes import PATIENCE, Process, wait_for

Json = dict[str, Any]

# In a mount namespace with an empty /run, the default socket leads nowhere even if this machine runs a leakd.
WITHOUT_DAEMON = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs empty /run && exec "$@"', "sh"]


def run(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=PATIENCE, **options)


def http_get(address: str, path: str, **query: object) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}{path}?{urllib.parse.urlencode(query)}", timeout=PATIENCE) as reply:
        return str(reply.read().decode())


class Capture(Process):
    """A `leakctl capture --json` whose probes are live."""

    def __init__(self, command: Iterable[object], **options: Any) -> None:
        super().__init__(command, stderr=subprocess.PIPE, **options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.kill)
            if not (line := self.stderr.next()).startswith("Probing pid"):
                raise RuntimeError(line)
            on_failure.pop_all()

    def report(self, exit_code: int = 0) -> Json:
        if self.wait() != exit_code:
            raise RuntimeError(f"leakctl exited with {self.wait()}: {self.stderr.rest()}")
        return dict(json.loads("\n".join(self.stdout.rest())))

    def interrupt(self) -> Json:
        """Ctrl-C, which a terminal sends to the whole process group."""
        os.killpg(self.pid, signal.SIGINT)
        return self.report(exit_code=130)


class Daemon:
    """`config` is the TOML text, `launcher` the command that runs leakd, `user` a uid and `scope` a pid.

    The history is beside the socket, unless `state` names a folder for it.
    """

    def __init__(
        self,
        *flags: object,
        config: str = "",
        launcher: Iterable[object] = (LEAKD,),
        user: int | None = None,
        scope: int | None = None,
        state: Path | None = None,
        metrics: str = "off",
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="leakd-")
        self.folder = Path(self._folder.name)
        self.socket = self.folder / "leakd.sock"
        self.config = self.folder / "leakd.toml"
        self.config.write_text(config)
        if user is not None:
            os.chown(self.folder, user, user)
        self._user = user
        self._command = [*launcher, "--socket", self.socket, "--state-dir", state or self.folder]
        self._command += ["--config", self.config, "--scope-pid", scope or os.getpid()]
        self._command += ["--metrics-listen", metrics, *flags]
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._folder, self.process:
            if self.process.running():
                self.stop()

    def start(self) -> None:
        with (self.folder / "log").open("a") as log:
            self.process = Process(self._command, stdout=log, stderr=log, user=self._user)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.process.kill)
            wait_for("leakd to be ready", self._ready, interval=0.05)
            on_failure.pop_all()

    def _ready(self) -> bool:
        if not self.process.running():
            raise RuntimeError(f"leakd exited with {self.process.wait()}:\n{self.log()}")
        return self.socket.exists() and self.leakctl("status").returncode == 0

    def stop(self) -> None:
        self.process.signal(signal.SIGTERM)
        with self.process:
            code = self.process.wait()
        if code:
            raise RuntimeError(f"leakd answered SIGTERM with exit code {code}:\n{self.log()}")

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def command(self, *words: object) -> list[object]:
        return [LEAKCTL, "--socket", self.socket, *words]

    def leakctl(self, *words: object) -> subprocess.CompletedProcess[str]:
        return run(*self.command(*words))

    def output(self, *words: object) -> str:
        reply = self.leakctl(*words)
        if reply.returncode != 0:
            raise RuntimeError(f"leakctl exited with {reply.returncode}: {reply.stderr}")
        return reply.stdout

    def status(self) -> Json:
        return dict(json.loads(self.output("status", "--json")))

    def scrape(self) -> str:
        return http_get(self.status()["metrics_address"], "/metrics")

    def report(self, pid: int) -> Json:
        return dict(json.loads(self.output("report", pid, "--json")))

    def alerts(self, *flags: object) -> list[Json]:
        return [json.loads(line) for line in self.output("alerts", "--json", *flags).splitlines()]

    def start_capture(self, pid: int, *flags: object) -> Capture:
        return Capture(self.command("capture", pid, "--json", *flags))

    def capture(self, pid: int, *flags: object) -> Json:
        with self.start_capture(pid, *flags) as capture:
            return capture.report()

    def capture_until(self, pid: int, seconds: float, found: Callable[[Json], object]) -> Json:
        """A capture of that length at least, which on a slow machine goes on until three reports in a row agree."""
        with self.start_capture(pid, "--duration", "1h") as capture:
            time.sleep(max(seconds - 2, 0))
            deadline, in_a_row = time.monotonic() + PATIENCE, 0
            while (in_a_row := in_a_row + 1 if found(self.report(pid)) else 0) < 3 and time.monotonic() < deadline:
                time.sleep(1)
            return capture.interrupt()

    def wait_until_watched(self, pid: int) -> None:
        wait_for(f"leakd to see {pid}", lambda: self.leakctl("report", pid).returncode == 0)

    def wait_for_verdict(self, pid: int, verdict: str, never: str | None = None, timeout: float = PATIENCE) -> Json:
        """The first report with that verdict, such as "LEAK". A report with the verdict `never` fails at once."""

        def check() -> Json | None:
            report = self.report(pid)
            if report["verdict"] == f"VERDICT_{never}":
                raise AssertionError(self.output("report", pid))
            return report if report["verdict"] == f"VERDICT_{verdict}" else None

        self.wait_until_watched(pid)
        try:
            return wait_for(verdict, check, timeout, interval=1)
        except TimeoutError as error:
            raise AssertionError(f"{error}, and the report is:\n{self.output('report', pid)}") from None
