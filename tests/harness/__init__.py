"""Starts jobs and daemons for the end-to-end tests and the benchmarks."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PRESET = os.environ.get("LEAKD_TEST_PRESET", "")  # "asan" or "tsan" under `tools/test --sanitize`
LEAKD = BUILD / PRESET / "bin/leakd"
LEAKCTL = BUILD / PRESET / "bin/leakctl"
