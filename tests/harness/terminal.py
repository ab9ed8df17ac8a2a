"""A command in a real terminal: a tmux server of its own, with one pane."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable
from typing import Self

from harness.processes import PATIENCE, wait_for


class Terminal:
    """When the command ends, the pane shows "exit code N" and stays."""

    def __init__(self, command: Iterable[object], width: int = 80, height: int = 24, **env: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tmux-")
        settings = {"LC_ALL": "C.UTF-8", "NO_COLOR": "", **env}
        words = ["env", *(f"{name}={value}" for name, value in settings.items()), *map(str, command)]
        script = f'trap : INT; {shlex.join(words)}; echo "exit code $?"; exec sleep infinity'
        self.tmux("new-session", "-d", "-x", width, "-y", height, "sh", "-c", script)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._folder:
            self.tmux("kill-server")

    def tmux(self, *words: object) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/socket", *map(str, words)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout

    def text(self, escapes: bool = False) -> str:
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if escapes else []))

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def resize(self, width: int, height: int) -> None:
        self.tmux("resize-window", "-x", width, "-y", height)

    def wait_for(self, pattern: str, without: str = "(?!)") -> str:
        """The first screen that matches one pattern and not the other."""

        def check() -> str | None:
            text = self.text()
            return text if re.search(pattern, text, re.MULTILINE) and not re.search(without, text) else None

        try:
            return wait_for(repr(pattern), check)
        except TimeoutError as error:
            raise AssertionError(f"{error}, and the screen is:\n{self.text()}") from None
