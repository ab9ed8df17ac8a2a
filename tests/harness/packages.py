"""The packages of what has been built."""

import subprocess
from pathlib import Path

from harness import BUILD


def pack(generator: str, folder: Path) -> Path:
    """`generator` is DEB or TGZ."""
    command = ["cpack", "--config", str(BUILD / "CPackConfig.cmake"), "-G", generator, "-B", str(folder)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    (package,) = folder.glob({"DEB": "leakd_*.deb", "TGZ": "leakd-*.tar.gz"}[generator])
    return package
