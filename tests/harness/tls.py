"""A certificate authority for one test."""

import subprocess
from pathlib import Path


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self.certificate, self._key = self._make("authority")

    def _make(self, name: str, *flags: object) -> tuple[Path, Path]:
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        words = [*command, "-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *flags]
        subprocess.run([str(word) for word in words], check=True, capture_output=True)
        return certificate, key

    def issue(self, name: str) -> tuple[Path, Path]:
        """A certificate that is good for 127.0.0.1, and its key."""
        extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name, "-CA", self.certificate, "-CAkey", self._key, *extensions)

    def daemon_flags(self) -> list[object]:
        """The port is in the daemon's status."""
        certificate, key = self.issue("leakd")
        files = ["--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", self.certificate]
        return ["--tcp-listen", "127.0.0.1:0", *files]
