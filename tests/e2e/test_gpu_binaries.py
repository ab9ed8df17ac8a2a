"""The real CUDA and framework binaries, as far as they run with no GPU: symbols, probe sites and failing calls."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from checks import place
from harness import BUILD, ROOT, gpu
from harness.daemon import run
from harness.processes import wait_for
from harness.workloads import SOURCES, python_with

pytestmark = pytest.mark.full

DRIVER = BUILD / "venvs/driver/cuda-compat/libcuda.so.1"
NO_GPU = {"LD_LIBRARY_PATH": str(DRIVER.parent), "CUDA_VISIBLE_DEVICES": ""}
TORCH_HOOK = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
EMULATED = r"push +%r|j[a-z]+ +[0-9a-f]+ |call +[0-9a-f]+ |nop$"

# With arguments that would be valid on a GPU.
DRIVER_CALLS = [
    *(f"{name} out 4096 1 0" for name in ["cuMemAlloc_v2", "cuMemAllocManaged", "cuMemHostAlloc", "cuMemAllocHost_v2"]),
    *(
        f"{name}{suffix} out 4096 0 0"
        for name in ["cuMemAllocAsync", "cuMemAllocFromPoolAsync"]
        for suffix in ["", "_ptsz"]
    ),
    "cuMemAllocPitch_v2 out out 100 100 4",
    "cuMemHostRegister_v2 out 128 0",
    *(f"{name} out out 1" for name in ["cuArrayCreate_v2", "cuArray3DCreate_v2", "cuMipmappedArrayCreate"]),
    "cuMemCreate out 2097152 out 0",
    "cuMemMap 2097152 2097152 0 1 0",
    "cuMemUnmap 2097152 2097152",
    *(f"{name} out 0 0" for name in ["cuMemRetainAllocationHandle", "cuMemImportFromShareableHandle"]),
    *(f"{name} 4096 0" for name in ["cuMemFree_v2", "cuMemFreeAsync", "cuMemFreeAsync_ptsz", "cuMemFreeHost"]),
    *(f"{name} 0" for name in ["cuMemHostUnregister", "cuArrayDestroy", "cuMipmappedArrayDestroy", "cuMemRelease"]),
    *(f"cuCtxCreate_v{version} out 0 0 0 0" for version in (2, 3, 4)),
    *(f"{name} 0" for name in ["cuCtxDestroy_v2", "cuCtxSetCurrent", "cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2"]),
    "cuDevicePrimaryCtxRetain out 0",
    *(f"cuDevicePrimaryCtx{verb}{suffix} 0" for verb in ["Release", "Reset"] for suffix in ["", "_v2"]),
]


def installed(group, pattern):
    (path,) = python_with(group).parents[1].glob(f"lib/*/site-packages/{pattern}")
    return path.resolve()


def breakpoints(pid, library):
    """The addresses in the file at which the process sees a breakpoint instead."""
    segments = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", library).stdout)
    ((offset, address, size),) = ([int(number, 16) for number in segment] for segment in segments)
    mappings = (line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
    span, _, mapped_from, *_ = next(row for row in mappings if "x" in row[1] and row[-1] == str(library.resolve()))
    found = []
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, library.open("rb") as file:
        memory.seek(int(span.split("-")[0], 16) + offset - int(mapped_from, 16))
        file.seek(offset)
        for start in range(0, size, 4096):
            theirs, ours = (source.read(min(4096, size - start)) for source in (memory, file))
            if theirs != ours:
                found += [address + start + at for at in range(len(ours)) if theirs[at] != ours[at]]
    return found


def probed_instructions(pid, library, *nm_flags):
    """By symbol, the instructions that have a probe on them."""
    sites = breakpoints(pid, library)
    instructions = {}
    for address, size, name in re.findall(r"(\w+) (\w+) [tT] ([^@\n]+)", run("nm", "-S", *nm_flags, library).stdout):
        for site in (site for site in sites if 0 <= site - int(address, 16) < int(size, 16)):
            code = run(
                "objdump", "-d", "--no-show-raw-insn", f"--start-address={site}", f"--stop-address={site + 16}", library
            )
            instructions.setdefault(name, []).append(re.search(rf"{site:x}:\t(.*)", code.stdout)[1].strip())
    return instructions


def assert_probed_once_and_cheaply(pid, library, symbols, *nm_flags):
    wait_for(f"probes in {library.name}", lambda: breakpoints(pid, library), timeout=60, interval=1)
    wait_for("the last probe", lambda: breakpoints(pid, library) == breakpoints(pid, library))
    instructions = probed_instructions(pid, library, *nm_flags)
    for symbol in symbols:
        assert len(instructions.get(symbol, [])) == 1, symbol
        assert re.match(EMULATED, instructions[symbol][0]), symbol


def assert_nothing_counted(daemon, pid):
    report = daemon.report(pid)
    assert [account for account in report["accounts"] if int(account["used_bytes"])] == []
    assert (report["findings"], report.get("out_of_memory")) == ([], None)


def assert_covered(daemon, library):
    assert [gap for gap in daemon.status()["not_covered"] if library.name in gap] == []


@pytest.fixture
def load(start):
    """load(*libraries) gives a job that has loaded the real driver, and those."""

    def load(*libraries, **env):
        job = start(sys.executable, SOURCES / "gpu/call_library.py", DRIVER, *libraries, env=NO_GPU | env)
        job.expect("ready")
        return job

    return load


def call(job, line):
    job.send(line)
    return int(job.stdout.next())


def test_the_driver_is_probed_cheaply_and_its_failures_count_as_nothing(load, start_daemon):
    untraced = load()
    results = [call(untraced, line) for line in ["cuInit 0", *DRIVER_CALLS]]
    assert 0 not in results
    untraced.kill()

    daemon, job = start_daemon(), load()
    assert_probed_once_and_cheaply(job.pid, DRIVER, [line.split()[0] for line in DRIVER_CALLS], "-D")
    assert [call(job, line) for line in ["cuInit 0", *DRIVER_CALLS]] == results
    daemon.wait_for_verdict(job.pid, "STEADY", never="LEAK")
    assert_nothing_counted(daemon, job.pid)
    assert_covered(daemon, DRIVER)


def test_the_driver_loads_the_cupti_library_which_steps_aside(start):
    folders = f"{DRIVER.parent}:{gpu.toolkit() / 'lib'}"
    environment = NO_GPU | {"LD_LIBRARY_PATH": folders, "CUDA_INJECTION64_PATH": str(gpu.CUPTI_LIBRARY)}
    job = start(sys.executable, SOURCES / "gpu/call_library.py", DRIVER, env=environment, stderr=subprocess.PIPE)
    job.expect("ready")
    assert call(job, "cuInit 0") == 100
    # It gets this far only with every entry that it needs of the real driver and the real CUPTI.
    assert job.stderr.next().startswith("leakd: --cupti is off, as cuptiSubscribe gave error")


def build_with_nvcc(folder, cudart, libraries):
    nvcc = installed("nvcc", "nvidia/cu*/bin/nvcc")
    runtime = "-l:libcudart.so.13" if cudart == "shared" else "-l:libcudart_static.a"
    flags = ["-O2", "-g", "-cudart=none", "-cudadevrt=none", f"-L{libraries}", runtime, f"-Xlinker=-rpath={libraries}"]
    subprocess.run([nvcc, SOURCES / "gpu/nvcc_job.cu", *flags, "-o", folder / "job"], check=True)
    return folder / "job"


@pytest.mark.parametrize("cudart", ["static", "shared"])
def test_an_nvcc_program_fails_under_probes_as_it_does_without(tmp_path, start, start_daemon, cudart):
    daemon = start_daemon()
    job = start(build_with_nvcc(tmp_path, cudart, gpu.toolkit() / "lib"), env=NO_GPU)
    job.expect("ready")
    assert_probed_once_and_cheaply(job.pid, DRIVER, ["cuMemAlloc_v2"], "-D")
    if cudart == "shared":
        runtime = gpu.toolkit() / "lib/libcudart.so.13"
        entries = ["cudaMalloc", "cudaMallocManaged", "cudaMallocAsync", "cudaHostAlloc", "cudaFree", "cudaFreeAsync"]
        assert_probed_once_and_cheaply(job.pid, runtime, entries, "-D")
    job.send()
    job.expect("cudaErrorNoDevice")
    daemon.wait_for_verdict(job.pid, "STEADY", never="LEAK")
    assert_nothing_counted(daemon, job.pid)


@pytest.mark.parametrize("cudart", ["static", "shared"])
def test_an_nvcc_program_on_the_doubles_is_named_by_line(tmp_path, start, start_daemon, cudart):
    daemon = start_daemon()
    job = start(build_with_nvcc(tmp_path, cudart, gpu.DOUBLES), env=gpu.Machine(tmp_path).environment())
    job.expect("ready")
    job.send()
    finding = daemon.wait_for_verdict(job.pid, "LEAK")["findings"][0]
    assert (finding["memory"], place(finding["line"])) == ("MEMORY_GPU", gpu.marked("nvcc_job.cu"))
    assert finding["bytes_per_second"] == pytest.approx(10 * gpu.MIB, rel=0.1)


def test_the_hook_of_a_cuda_wheel_of_pytorch_fills_a_pool_account(load, start_daemon):
    library = installed("torch", "torch/lib/libc10.so")
    assert TORCH_HOOK in run("nm", "-Du", library.with_name("libc10_cuda.so")).stdout
    daemon, job = start_daemon(), load(library)
    assert_probed_once_and_cheaply(job.pid, library, [TORCH_HOOK], "-D")
    assert_covered(daemon, library)

    def pools():
        second_cuda_device = 0x0101
        call(job, f"{TORCH_HOOK} {0x7F00_0000_0000} 512 {3 * gpu.MIB} {20 * gpu.MIB} {second_cuda_device}")
        return [account for account in daemon.report(job.pid)["accounts"] if account["memory"] == "MEMORY_POOL"]

    daemon.wait_until_watched(job.pid)
    (pool,) = wait_for("a pool", pools, interval=0.5)
    assert (pool["allocator"], pool["device"]) == ("PyTorch", "cuda:1")
    assert (int(pool["used_bytes"]), int(pool["reserved_bytes"])) == (3 * gpu.MIB, 20 * gpu.MIB)


def test_the_pool_of_jaxs_cuda_plugin_is_probed(load, start_daemon):
    library = installed("jax", "jax_plugins/*/xla_cuda_plugin.so")
    daemon, job = start_daemon(), load(library)
    wait_for("a probe", lambda: breakpoints(job.pid, library), timeout=60, interval=1)
    assert any("BFCAllocator" in symbol for symbol in probed_instructions(job.pid, library))
    assert_covered(daemon, library)


def moved_bundle(folder, *flags):
    subprocess.run([ROOT / "tools/lib/gpu_check/bundle.sh", folder / "built", *flags], check=True)
    shutil.rmtree(folder / "built")
    shutil.unpack_archive(folder / "built.tar.gz", folder / "far away")
    return folder / "far away/built"


def test_gpu_check_refuses_a_machine_with_no_gpu(tmp_path, start):
    check = start(moved_bundle(tmp_path) / "run", env=NO_GPU, stderr=subprocess.PIPE)
    assert check.wait() == 2
    assert check.stderr.rest() == ["gpu-check: nothing was checked, as the driver finds no GPU (cuInit gave error 100)"]


def test_gpu_check_passes_on_the_doubles(tmp_path, start):
    check = start(moved_bundle(tmp_path, "--doubles") / "run", "--reports", tmp_path / "reports.json")
    lines = check.stdout.rest()
    assert re.fullmatch(r"\d+ ok, 0 failed, 0 skipped", lines[-1]), "\n".join(lines)
    assert check.wait() == 0
    assert json.loads((tmp_path / "reports.json").read_text())["cases"]["static"]["report"]["findings"]
