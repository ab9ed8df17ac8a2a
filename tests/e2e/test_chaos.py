"""Whatever happens to leakd, and whenever, jobs give the same results and are left unprobed."""

import collections
import contextlib
import random
import signal
import subprocess
import time

import pytest

from harness.processes import Process, children, is_probed, wait_for

TRICKS = ["fork", "exec", "throw", "longjmp", "fiber", "exit"]
BLOWS = ["expire", "interrupt", "kill client", "kill", "stop"]
CAPTURES_A_ROUND = 2
# The lease is 2 s, or 10 s while probes are being placed. The rest is room for a busy machine.
LONGEST_PROBED = 30


def is_clear(pid):
    with contextlib.suppress(OSError, LookupError):  # in an exec
        return not is_probed(pid, "libc.so.6")


def strike(blow, daemon, clients):
    if blow == "kill":
        daemon.process.signal(signal.SIGKILL)
        daemon.process.wait()
    elif blow == "stop":
        daemon.process.signal(signal.SIGSTOP)
    elif blow != "expire":
        for client in clients:
            client.signal(signal.SIGINT if blow == "interrupt" else signal.SIGKILL)


def play_round(blow, daemon, victims, dice):
    """How many of the victims were being probed when the blow fell. Some blows fall while the probes go in."""
    flags = ["--duration", "1s" if blow == "expire" else "1h", *dice.choice([[], ["--sample-interval", 1]])]
    with contextlib.ExitStack() as stack:
        commands = (daemon.command("capture", job.pid, *flags) for job in victims)
        clients = [stack.enter_context(Process(command, stderr=subprocess.PIPE)) for command in commands]
        if blow == "expire" or dice.random() < 0.8:
            for client in clients:
                client.stderr.next()
        time.sleep(dice.uniform(0, 0.3))
        probed = sum(not is_clear(job.pid) for job in victims)
        strike(blow, daemon, clients)
        try:
            for job in victims:
                assert job.running(), f"{job.popen.args} ended with {job.exit_code()} after '{blow}'"
                wait_for("its probes to come off", lambda job=job: is_clear(job.pid), LONGEST_PROBED, interval=0.05)
        finally:
            daemon.process.signal(signal.SIGCONT)
    if blow == "kill":
        daemon.process.kill()
        daemon.start()
    wait_for("the captures to end", lambda: daemon.status()["active_captures"] == 0, interval=0.05)
    return probed


@pytest.mark.parametrize(
    ("method", "rounds"),
    [
        ("auto", 10),
        *(pytest.param(*each, marks=pytest.mark.full) for each in [("auto", 500), ("multi", 300), ("perf", 200)]),
    ],
)
def test_jobs_come_through_any_blow(start, start_daemon, workloads, method, rounds):
    commands = [[*workloads.command("acrobat.cpp"), trick] for trick in TRICKS] + [workloads.command("acrobat.py")]
    jobs = [start(*command) for command in commands]
    for job in jobs:
        job.stdout.next()
    daemon = start_daemon("--watch-only", "--probe-method", method)
    dice = random.Random(rounds)
    landed = collections.Counter()
    for number in range(rounds):
        blow = BLOWS[number % len(BLOWS)]
        victims = [jobs[(CAPTURES_A_ROUND * number + place) % len(jobs)] for place in range(CAPTURES_A_ROUND)]
        landed[blow] += play_round(blow, daemon, victims, dice)

    print(f"blows that fell on a probed job: {dict(landed)}")
    assert landed.total() >= rounds
    for job in jobs:
        wait_for("no probe to be left", lambda job=job: all(map(is_clear, [job.pid, *children(job.pid)])))
        job.popen.stdin.close()
        assert job.wait() == 0, job.popen.args
        assert int(job.stdout.next()) > rounds
