"""GPU memory and pools, through real probes on the doubles of NVIDIA's libraries, and on real frameworks."""

import signal
import time

import pytest

from checks import assert_blames_marked_line, assert_stays_unblamed, place
from harness import gpu
from harness.gpu import MIB, fields
from harness.processes import children, code_mapping, has_ended, is_probed, wait_for
from harness.workloads import SOURCES, python_with


@pytest.fixture
def machine(tmp_path):
    return gpu.Machine(tmp_path)


@pytest.fixture
def start_program(start, workloads, machine):
    """Starts a program of tests/workloads/gpu, and waits until it is ready."""

    def start_program(name, *arguments, **environment):
        job = start(gpu.program(workloads, name), *arguments, env=machine.environment(**environment))
        job.expect("ready")
        return job

    return start_program


def wait_until_probed(job, library="libc.so.6"):
    """The probes on the C library go in once those on CUDA are armed."""
    wait_for(f"probes on {library}", lambda: is_probed(job.pid, library))


def accounts(report, memory):
    return {each["device"]: each for each in report["accounts"] if each["memory"] == f"MEMORY_{memory}"}


def used(daemon, job, memory):
    return {device: int(each["used_bytes"]) for device, each in accounts(daemon.report(job.pid), memory).items()}


def pool_verdicts(daemon, job):
    return {each["verdict"] for each in accounts(daemon.report(job.pid), "POOL").values()}


def wait_for_equal(get, expected):
    try:
        wait_for(f"{expected}", lambda: get() == expected, timeout=30)
    except TimeoutError:
        assert get() == expected


@pytest.mark.parametrize("nvml", [True, False])
def test_names_the_line_of_a_library_that_is_loaded_late(start, workloads, start_daemon, machine, nvml):
    daemon = start_daemon(launcher=machine.launcher()) if nvml else start_daemon()
    environment = machine.environment(CUDA_VISIBLE_DEVICES=1, CUDA_DOUBLE_START_SECONDS=2)
    leaking, fixed = (start(*gpu.plugin_command(workloads, each, nvml), env=environment) for each in (False, True))
    for job in (leaking, fixed):
        job.expect("ready")
        job.send()

    report = daemon.wait_for_verdict(leaking.pid, "LEAK")
    (finding,) = report["findings"]
    assert place(finding["line"]) == gpu.marked("svm_gpu_plugin.c")
    assert finding["memory"] == report["memory"] == "MEMORY_GPU"
    assert finding["bytes_per_second"] == pytest.approx(gpu.PLUGIN_RATE, rel=0.1)
    assert finding["stack"][-1]["function"] == "_start"
    if nvml:
        assert report["device"] == report["exhaustion"]["limit"] == gpu.uuid(1)
        (account,) = accounts(report, "GPU").values()
        left = (machine.capacity - int(account["used_bytes"])) / gpu.PLUGIN_RATE
        assert report["exhaustion"]["seconds_left"] == pytest.approx(left, rel=0.1)
    else:
        assert any("NVML" in gap for gap in daemon.status()["not_covered"])
    alert = wait_for("the alert", lambda: [each for each in daemon.alerts() if "line" in each["suspect"]])[0]
    assert (alert["suspect"]["process"]["pid"], alert["suspect"]["memory"]) == (leaking.pid, "MEMORY_GPU")

    def verdicts():
        return {each["verdict"] for each in daemon.report(fixed.pid)["accounts"]}

    wait_for_equal(verdicts, {"VERDICT_STEADY"})

    leaking.kill()
    wait_for("its end to be noticed", lambda: daemon.report(leaking.pid)["process"]["ended"])
    assert place(daemon.report(leaking.pid)["findings"][0]["line"]) == gpu.marked("svm_gpu_plugin.c")


def test_sees_the_first_allocation_of_a_library_that_is_loaded_late(start, workloads, start_daemon, machine):
    daemon = start_daemon()
    job = start(*gpu.plugin_command(workloads), 5, env=machine.environment(CUDA_DOUBLE_START_SECONDS=3))
    job.expect("ready")
    # By now its mappings are looked at less often than the driver takes to start.
    time.sleep(16)
    job.send()
    job.expect("loaded")
    job.expect("done")
    wait_for_equal(lambda: list(used(daemon, job, "GPU").values()), [(32 + 5) * MIB])


@pytest.mark.parametrize(("seed", "method"), [(1, "auto"), (2, "auto"), (3, "perf")])
def test_agrees_with_a_model_of_random_calls(start_program, start_daemon, seed, method):
    daemon = start_daemon("--probe-method", method)
    job = start_program("driver_model.c", seed)
    wait_until_probed(job)
    for _ in range(6):
        job.send(1500)
        truth = fields(job.stdout.next())
        expected = {gpu.uuid(0): truth["device0"], gpu.uuid(1): truth["device1"], "host": truth["pinned"]}
        wait_for_equal(lambda: used(daemon, job, "GPU") | used(daemon, job, "PINNED"), expected)


def test_freezes_what_was_live_when_memory_ran_out(start_program, start_daemon):
    daemon = start_daemon()
    job = start_program("out_of_memory.c", CUDA_DOUBLE_CAPACITY=256 * MIB)
    wait_until_probed(job)
    job.send()
    truth = fields(job.stdout.next())
    job.kill()

    refusal = wait_for("the refusal", lambda: daemon.report(job.pid).get("out_of_memory"))
    assert int(refusal["requested_bytes"]) == truth["requested"]
    assert gpu.marked("out_of_memory.c", "REFUSED") in map(place, refusal["stack"])
    assert [int(holder["live_bytes"]) for holder in refusal["holders"]] == [truth["kept"], truth["weights"]]
    assert place(refusal["holders"][0]["line"]) == gpu.marked("out_of_memory.c")


def test_shows_earlier_memory_as_such_and_blames_no_old_queue(start_program, start_daemon, machine):
    job = start_program("old_queue.c")
    with_nvml = start_daemon(launcher=machine.launcher())
    without_nvml = start_daemon()
    assert_stays_unblamed(without_nvml, [job.pid])

    report = with_nvml.report(job.pid)
    (account,) = report["accounts"]
    assert (account["device"], account["verdict"]) == (gpu.uuid(0), "VERDICT_STEADY")
    assert int(account["used_bytes"]) == pytest.approx(6000 * MIB + gpu.CONTEXT_OVERHEAD, abs=2 * MIB)
    assert 4000 * MIB < int(account["earlier_bytes"]) < int(account["used_bytes"])


def test_tells_a_leak_in_a_pool_from_caching_and_fragmentation(start_program, start_daemon, machine):
    daemon = start_daemon(launcher=machine.launcher())
    jobs = {mode: start_program("pool_job.c", mode) for mode in ("leak", "leak-in-cache", "caching", "fragmenting")}
    for job in jobs.values():
        wait_until_probed(job, "libc10.so")
        job.send()

    for mode in ("leak", "leak-in-cache"):
        report = daemon.wait_for_verdict(jobs[mode].pid, "LEAK")
        (finding,) = report["findings"]
        assert (finding["memory"], finding["device"]) == ("MEMORY_POOL", gpu.uuid(0))
        assert place(finding["line"]) == gpu.marked("pool_job.c")
        assert finding["bytes_per_second"] == pytest.approx(gpu.POOL_RATE, rel=0.1)
        device, pool = accounts(report, "GPU")[gpu.uuid(0)], accounts(report, "POOL")[gpu.uuid(0)]
        assert device["verdict"] != "VERDICT_GROWING"  # its slabs are the pool's
        assert int(pool["used_bytes"]) < int(pool["reserved_bytes"])
        assert int(device["used_bytes"]) == pytest.approx(int(pool["reserved_bytes"]) + gpu.CONTEXT_OVERHEAD, rel=0.2)
    assert daemon.wait_for_verdict(jobs["fragmenting"].pid, "FRAGMENTATION", never="LEAK")["findings"] == []
    assert daemon.report(jobs["caching"].pid)["findings"] == []


def test_stops_following_contexts_that_are_switched_too_often(start_program, start_daemon):
    daemon = start_daemon()
    job = start_program("awkward_driver.c", "switches")
    wait_until_probed(job)
    job.send()
    report = daemon.wait_for_verdict(job.pid, "LEAK")
    assert place(report["findings"][0]["line"]) == gpu.marked("awkward_driver.c")
    assert report["cost_seconds"] < 1


def test_leaves_a_patched_driver_alone(start_program, start_daemon):
    job = start_program("awkward_driver.c", "patches")
    code = code_mapping(job.pid, "libcuda.so")
    daemon = start_daemon()
    wait_until_probed(job)
    job.send()
    report = daemon.wait_for_verdict(job.pid, "LEAK")  # through the runtime
    assert place(report["findings"][0]["line"]) == gpu.marked("awkward_driver.c")
    assert any("patched" in gap for gap in daemon.status()["not_covered"])
    assert code_mapping(job.pid, "libcuda.so") == code


def test_backs_off_from_a_pool_that_is_too_busy(start_program, start_daemon):
    daemon = start_daemon()
    job = start_program("pool_calls.c", 200_000, 600)
    wait_until_probed(job, "libc10.so")
    job.send()
    wait_for("the probes to come off", lambda: not is_probed(job.pid, "libc10.so"))
    wait_for("status to say so", lambda: any("bursts" in gap for gap in daemon.status()["not_covered"]))
    assert is_probed(job.pid, "libcuda.so")
    wait_for("the bursts to give a verdict", lambda: pool_verdicts(daemon, job) == {"VERDICT_STEADY"}, interval=1)


def test_standing_probes_come_off_while_the_daemon_is_stopped(start_program, start_daemon):
    daemon = start_daemon()
    job = start_program("old_queue.c")
    wait_until_probed(job)
    daemon.process.signal(signal.SIGSTOP)
    wait_for("the probes to come off", lambda: not is_probed(job.pid, "libcuda.so"))
    daemon.process.signal(signal.SIGCONT)
    wait_until_probed(job, "libcuda.so")
    wait_for("status to say so", lambda: any("missed" in gap for gap in daemon.status()["not_covered"]))


def test_lets_go_of_an_ended_job_and_of_idle_gpus(start_program, start_daemon, machine):
    daemon = start_daemon(launcher=machine.launcher())
    job = start_program("old_queue.c")
    wait_until_probed(job)
    wait_for("NVML's totals", lambda: daemon.status()["gpus"])
    job.kill()
    wait_for("NVML to be closed", lambda: not daemon.status()["gpus"] and not machine.nvml_is_open())
    wait_for("the links to be closed", lambda: all(map(has_ended, children(daemon.process.pid))))


def test_a_hung_nvml_leaves_the_probes_working(start_program, start_daemon, machine):
    machine.tell_nvml("hang")
    daemon = start_daemon(launcher=machine.launcher())
    job = start_program("driver_model.c", 4)
    wait_until_probed(job)
    job.send(200)
    truth = fields(job.stdout.next())
    wait_for_equal(lambda: used(daemon, job, "PINNED"), {"host": truth["pinned"]})
    wait_for("status to say so", lambda: any("NVML" in gap for gap in daemon.status()["not_covered"]))


@pytest.mark.parametrize("why", ["watch-only", "opted out"])
def test_places_no_probe_where_it_may_not(start_program, start_daemon, machine, why):
    daemon = start_daemon(*["--watch-only"] * (why == "watch-only"), launcher=machine.launcher())
    spared = start_program("old_queue.c", **({"LEAKD_DISABLE": 1} if why == "opted out" else {}))
    later = start_program("old_queue.c")
    daemon.wait_until_watched(later.pid)
    wait_for("an account", lambda: daemon.report(later.pid)["accounts"])
    assert not is_probed(spared.pid, "libcuda.so")


@pytest.mark.full
def test_finds_a_leak_inside_tensorflows_pool(start, workloads, start_daemon):
    daemon = start_daemon()
    job = start(*workloads.command("reload_model.py", python_with("tensorflow")))
    first = int(job.stdout.next())
    began = time.monotonic()

    # The models' Python objects leak too. On a slow machine, where the pool stays full for long, they are found first.
    def pool_leaks():
        report = daemon.report(job.pid)
        return report if (report["verdict"], report["memory"]) == ("VERDICT_LEAK", "MEMORY_POOL") else None

    report = wait_for("the pool's verdict", pool_leaks, timeout=300, interval=1)
    seconds = time.monotonic() - began
    job.kill()
    last = int(job.stdout.rest()[-1])

    assert_blames_marked_line(report, "reload_model.py")
    assert report["findings"][0]["bytes_per_second"] == pytest.approx((last - first) / seconds, rel=0.1)
    (pool,) = (each for each in report["accounts"] if each["verdict"] == "VERDICT_LEAK")
    assert (pool["allocator"], pool["device"]) == ("TensorFlow", "host")
    assert int(pool["used_bytes"]) == pytest.approx(last, rel=0.1)
    assert int(pool["reserved_bytes"]) >= 1600 * MIB


@pytest.mark.full
@pytest.mark.parametrize(("framework", "library"), [("torch", "libc10.so"), ("mxnet", "libmxnet.so")])
def test_reads_the_hook_of_a_real_framework(start, start_daemon, framework, library):
    daemon = start_daemon()
    script = SOURCES / "gpu/host_pools.py"
    job = start(python_with(framework), script, framework, gpu.DOUBLES / "libcuda.so.1")
    job.expect("ready")
    wait_until_probed(job, library)
    job.send()
    job.expect("done")
    wait_for_equal(lambda: used(daemon, job, "POOL"), {"host": 40 * MIB})
