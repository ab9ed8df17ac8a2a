"""The programs in tests/workloads. Each one that leaks has LEAK in a comment on the line to blame."""

import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from harness import BUILD, ROOT

SOURCES = ROOT / "tests/workloads"

# Programs that take the path of a library, and its source.
PLUGINS = {"plugin_host.c": "svm_plugin.cpp", "native_optimizer.py": "optimizer.c", "late_plugin.c": "optimizer.c"}


def python_with(group: str) -> Path:
    """The interpreter that has a dependency group of pyproject.toml."""
    python = BUILD / "venvs" / group / "bin/python"
    if not python.exists():
        raise FileNotFoundError(f"there is no {python}: `tools/test --full` installs it")
    return python


def marked_line(name: str) -> tuple[str, int]:
    """The file and line that a workload marks, in its own source or in its plugin's."""
    source = SOURCES / PLUGINS.get(name, name)
    lines = enumerate(source.read_text().splitlines(), 1)
    (number,) = (number for number, line in lines if re.search(r"(#|//) LEAK$", line))
    return source.name, number


def own_lines(stack: Iterable[tuple[str, int]], name: str) -> list[tuple[str, int]]:
    """A stack's innermost lines in a workload. A marked line may call a helper or two, which then allocates."""
    return [line for line in stack if line[0] in (Path(name).name, PLUGINS.get(name))][:4]


class Workloads:
    """Compiles as a user would: optimised, with debug information and without frame pointers."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._built: dict[tuple[str, ...], Path] = {}

    def compiled(self, name: str, *flags: str, compiler: str = "") -> Path:
        """`name` is a path under tests/workloads."""
        key = (name, compiler, *flags)
        if key not in self._built:
            source = SOURCES / name
            output = (
                self._folder / str(len(self._built)) / (f"lib{source.stem}.so" if "-shared" in flags else source.stem)
            )
            output.parent.mkdir(exist_ok=True)
            compiler = compiler or ("g++" if source.suffix == ".cpp" else "gcc")
            subprocess.run([compiler, "-O2", "-g", "-pthread", source, *flags, "-o", output], check=True)
            self._built[key] = output
        return self._built[key]

    def command(self, name: str, python: Path | str = sys.executable) -> list[object]:
        command: list[object] = [python, SOURCES / name] if name.endswith(".py") else [self.compiled(name)]
        if name in PLUGINS:
            command.append(self.compiled(PLUGINS[name], "-shared", "-fPIC"))
        return command
