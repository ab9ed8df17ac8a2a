"""The jobs. They run one at a time, as cudaMemGetInfo counts the whole device."""

import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from gpu_check import driver
from gpu_check.trial import Trial
from harness import BUILD, gpu
from harness.daemon import run
from harness.gpu import MIB
from harness.processes import Process
from harness.workloads import SOURCES

JOBS = BUILD / "jobs"
WORKSPACE = 32 * MIB  # that the plugin keeps from its first call
GRANULE = 2 * MIB  # by which the driver takes memory from the device
GRAPH_RATE = 20 * MIB


def hold_still(job: Process) -> dict[str, int]:
    job.send()
    return gpu.fields(job.stdout.next())


def bytes_of(trial: Trial, job: Process, memory: str, field: str) -> int:
    return int(trial.account(job.pid, memory).get(f"{field}_bytes", 0))


def probed_bytes(trial: Trial, job: Process) -> int:
    account = trial.account(job.pid, "GPU")
    used, earlier, unexplained = (int(account.get(f"{part}_bytes", 0)) for part in ("used", "earlier", "unexplained"))
    return used - earlier - unexplained


def compare_with_nvml(trial: Trial, job: Process) -> None:
    if not (listed := driver.apart(driver.nvml_bytes).get(job.pid)):
        return trial.say("skipped", "NVML is absent, or does not list the job by its pid in this namespace")
    uuid, used = listed
    trial.compare("GPU memory", lambda: bytes_of(trial, job, "GPU", "used"), "NVML", used, slack=GRANULE)
    device = trial.account(job.pid, "GPU").get("device")
    trial.check(device == uuid, f"device: leakd {device}, NVML {uuid}")


def plugin(library: str, leaks: bool, trial: Trial) -> None:
    with Process([JOBS / "measured_host", JOBS / library]) as job:
        job.expect("ready")
        trial.daemon.wait_until_watched(job.pid)
        first = hold_still(job)
        at_first = WORKSPACE + MIB * leaks
        trial.compare("seen of the first call", lambda: probed_bytes(trial, job), "the job", at_first)
        before = probed_bytes(trial, job)
        job.send()
        if leaks:
            trial.expect_leak(job.pid, "GPU", "svm_gpu_plugin.c", gpu.PLUGIN_RATE)
        else:
            trial.expect_steady(job.pid)
        last = hold_still(job)
        kept = (last["calls"] - first["calls"]) * MIB * leaks
        trial.compare("growth", lambda: probed_bytes(trial, job) - before, "the job", kept)
        growth = last["device_used"] - first["device_used"]
        trial.compare("growth", lambda: probed_bytes(trial, job) - before, "cudaMemGetInfo", growth, 2 * GRANULE)
        compare_with_nvml(trial, job)


def graphs(trial: Trial) -> None:
    # PyTorch's wheels bring a CUPTI, for a machine with no toolkit.
    wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libcupti.so.*")
    folders = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *(str(library.parent) for library in wheels)])
    command = trial.daemon.command("run", "--no-summary", "--cupti", "--", JOBS / "graph_job")
    with Process(command, env={"LD_LIBRARY_PATH": ":".join(folders)}, stderr=subprocess.STDOUT) as job:
        first_line = job.stdout.next()
        if first_line != "ready":
            return trial.say("skipped" if "there is no libcupti" in first_line else "FAILED", first_line)
        job.send()
        trial.expect_leak(job.pid, "GPU", "graph_job.c", GRAPH_RATE)


@cache
def has_torch() -> bool:
    return run(sys.executable, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())").returncode == 0


def torch(variant: str, settings: str, trial: Trial) -> None:
    if not has_torch():
        return trial.say("skipped", f"{sys.executable} has no PyTorch that sees a GPU; name another in PYTHON")
    command = [sys.executable, "-B", SOURCES / "gpu/torch_job.py", variant]
    with Process(command, env={"PYTORCH_CUDA_ALLOC_CONF": settings}) as job:
        job.expect("ready")
        hold_still(job)
        job.send()
        if variant == "fixed":
            trial.expect_steady(job.pid)
        else:
            trial.expect_leak(job.pid, "POOL", "torch_job.py", gpu.POOL_RATE)
        counts = hold_still(job)
        for field, count in ("used", "allocated"), ("reserved", "reserved"):
            ours = partial(bytes_of, trial, job, "POOL", field)
            trial.compare(f"{field} in the pool", ours, f"torch.cuda.memory_{count}", counts[count])
        compare_with_nvml(trial, job)


CASES: dict[str, Callable[[Trial], None]] = {
    "static": partial(plugin, "static.so", True),
    "shared": partial(plugin, "shared.so", True),
    "fixed": partial(plugin, "fixed.so", False),
    "graphs": graphs,
    "torch": partial(torch, "leaking", "expandable_segments:False"),
    "torch-expandable": partial(torch, "leaking", "expandable_segments:True"),
    "torch-fixed": partial(torch, "fixed", "expandable_segments:False"),
}
