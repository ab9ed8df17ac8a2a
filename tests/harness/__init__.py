"""Starts jobs and daemons for the end-to-end tests and the benchmarks."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
LEAKD = BUILD / "bin/leakd"
LEAKCTL = BUILD / "bin/leakctl"
