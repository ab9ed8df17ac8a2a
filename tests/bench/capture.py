"""What a capture costs the job while its probes are on."""

import statistics
import time

from bench import peers
from bench.measure import Setup, Tracer, untraced
from harness import LEAKCTL
from harness.daemon import WITHOUT_DAEMON, Capture, Daemon
from harness.processes import Process


def capturing(daemon: Daemon) -> Tracer:
    # So long that the whole timing falls in the capture's first and dearest phase, which probes allocations too.
    return lambda pid: daemon.start_capture(pid, "--duration", "2m")


def print_time_to_first_probe(setup: Setup, title: str, leakctl: list[object]) -> None:
    times = []
    for _ in range(setup.rounds):
        with Process(setup.train_step().command) as job:
            job.expect("ready")
            asked = time.monotonic()
            with Capture([*leakctl, "capture", job.pid, "--json"]) as live:
                times.append(time.monotonic() - asked)
                live.interrupt()
    print(f"  {title:<30}{statistics.median(times):>10.3f}{min(times):>10.3f}{max(times):>10.3f}", flush=True)


def compare_with_peers(setup: Setup, daemon: Daemon, others: dict[str, Tracer]) -> None:
    goals = {"floor": 1.25, "memleak": 0.1}
    for job in (setup.malloc_pairs(), setup.train_step()):
        added = setup.compare(job, {"leakd": capturing(daemon), **others})
        for name in others:
            print(f"  leakd adds {added['leakd'] / added[name]:.3f} times what {name} adds (goal: {goals[name]})")


def memleak(setup: Setup) -> None:
    """leakd beside BCC memleak and empty probes; only when named, and on a machine that may crash"""
    with Daemon("--watch-only") as daemon:
        compare_with_peers(setup, daemon, {"floor": peers.floor, "memleak": peers.memleak})


def capture(setup: Setup) -> None:
    """leakd beside empty probes, and the time to the first probe"""
    with Daemon("--watch-only") as daemon:
        compare_with_peers(setup, daemon, {"floor": peers.floor})
        print("\nfirst probe, s (goal: 0.5)")
        print_time_to_first_probe(setup, "running daemon", daemon.command())
    print_time_to_first_probe(setup, "private daemon", [*WITHOUT_DAEMON, LEAKCTL])


def hits_per_second(daemon: Daemon, pid: int) -> float:
    """A job hits its probes equally often in each step, so this is its speed."""
    (*_, record) = daemon.capture(pid, "--duration", "2s")["captures"]
    return float(record["probe_hits"]) / float(record["duration_seconds"])


def python(setup: Setup) -> None:
    """a capture with and without Python frames"""
    timed = setup.train_step()
    alone = timed.time(untraced)
    with Daemon("--watch-only", "--no-python-frames") as native, Daemon("--watch-only") as merged:
        probed = timed.time(capturing(native))
        # Many short turns on one process, as the difference is far smaller than that between two runs.
        with Process([*timed.command[:-1], 3600]) as job:
            job.expect("ready")
            job.send()
            turns = range(4 * setup.rounds)
            slowdowns = [hits_per_second(native, job.pid) / hits_per_second(merged, job.pid) - 1 for _ in turns]
    added = [slowdown * probed / (probed - alone) for slowdown in slowdowns]
    error = statistics.stdev(added) / len(added) ** 0.5
    print(f"  Python frames add {statistics.mean(added):+.1%} to the cost, give or take {error:.1%} (goal: 10%)")
