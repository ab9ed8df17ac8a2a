"""`leakctl run` with a daemon, where it stays beside the job. test_leakctl.py has it without one."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from checks import assert_refused
from harness import LEAKCTL
from harness.daemon import WITHOUT_DAEMON, run
from harness.processes import children, has_ended, wait_for
from harness.sampler import holders, job_of
from harness.workloads import SOURCES, marked_line

SPIKE = "sampled/spike.c"


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


def assert_names_the_spike(summary):
    _, line = marked_line(SPIKE)
    assert re.search(r"The heap's peak was 21\d MiB", summary), summary
    assert re.search(rf"95% +200 MiB .* spike.c:{line} in main", summary), summary


def test_passes_words_input_output_and_status_through(daemon):
    script = 'printf "%s|" "$@"; cat >&2; exit 42'
    reply = run(*daemon.command("run", "sh", "-c", script, "sh", "-o", "", "--"), input="in\n")
    assert (reply.returncode, reply.stdout) == (42, "-o||--|")
    assert reply.stderr.startswith("in\n")
    assert_refused(daemon.leakctl("run", "no-such-program"), "no-such-program", exit_code=127)


def test_leaves_the_job_its_signal_state_and_descriptors(daemon):
    show = ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"]
    launcher = ["env", "--ignore-signal=HUP", "--block-signal=USR2"]
    assert run(*launcher, *daemon.command("run", *show)).stdout == run(*launcher, *show).stdout


def test_gives_the_job_each_signal_once(daemon, start):
    leakctl = start(*daemon.command("run", sys.executable, SOURCES / "sampled/signal_counter.py"))
    job = int(leakctl.stdout.next())
    for send in (os.kill, os.killpg, os.kill):
        send(leakctl.pid, signal.SIGINT)
        leakctl.expect("SIGINT")
        leakctl.signal(signal.SIGUSR1)
        leakctl.expect("SIGUSR1")
    leakctl.signal(signal.SIGTERM)
    assert leakctl.wait() == -signal.SIGTERM
    assert has_ended(job)


def test_a_signal_to_its_helper_does_not_swallow_the_next_one(daemon, start):
    leakctl = start(*daemon.command("run", sys.executable, SOURCES / "sampled/signal_counter.py"))
    job = int(leakctl.stdout.next())
    (helper,) = wait_for("the helper", lambda: set(children(leakctl.pid)) - {job})
    run("sh", "-c", f"kill -INT {helper}", check=True)
    leakctl.signal(signal.SIGINT)
    leakctl.expect("SIGINT")


def test_remembers_the_worst_of_many_processes(daemon, workloads):
    script = '"$0"; for n in $(seq 40); do dd if=/dev/zero of=/dev/null bs=4M count=1 status=none; done'
    assert_names_the_spike(daemon.leakctl("run", "sh", "-c", script, workloads.compiled(SPIKE)).stderr)


def test_takes_the_job_along_when_it_is_killed(daemon, start):
    leakctl = start(*daemon.command("run", "sleep", "infinity"))
    job = job_of(leakctl)
    leakctl.signal(signal.SIGKILL)
    wait_for("the job to end", lambda: has_ended(job))


def test_names_what_held_a_brief_peak_in_a_child(daemon, workloads, tmp_path):
    page = tmp_path / "run.html"
    reply = daemon.leakctl("run", "--fail-on-leak", "-o", page, "sh", "-c", '"$0"; exit', workloads.compiled(SPIKE))
    assert (reply.returncode, reply.stdout) == (7, "")
    assert_names_the_spike(reply.stderr)
    assert "What held the peak" in page.read_text()


def test_names_what_a_killed_job_held(daemon, workloads, tmp_path):
    reply = daemon.leakctl("run", "--output", tmp_path / "run.json", workloads.compiled(SPIKE), int(signal.SIGKILL))
    assert reply.returncode == -signal.SIGKILL
    peak = json.loads((tmp_path / "run.json").read_text())["sampling"]["peak"]
    assert int(holders(peak)[marked_line(SPIKE)]["live_bytes"]) == 200 << 20


def test_starts_a_daemon_of_its_own_where_there_is_none(workloads):
    reply = run(*WITHOUT_DAEMON, LEAKCTL, "run", workloads.compiled(SPIKE))
    assert reply.returncode == 7
    assert_names_the_spike(reply.stderr)


def test_fails_on_a_leak(daemon, start):
    """The job ends in good order, and so frees its leak."""
    script = "import select\nkept = []\nwhile not select.select([0], [], [], 0.02)[0]:\n  kept.append(b'x' * 50000)"
    leakctl = start(*daemon.command("run", "--fail-on-leak", sys.executable, "-c", script), stderr=subprocess.PIPE)
    daemon.wait_for_verdict(job_of(leakctl), "LEAK")
    leakctl.send()
    assert leakctl.wait() == 4
    assert re.search(r"LEAK .*\n.*<string>:4", "\n".join(leakctl.stderr.rest()))


def test_runs_what_it_cannot_sample(daemon, workloads, tmp_path):
    setuid = Path(shutil.copy(workloads.compiled(SPIKE), tmp_path))
    os.chown(setuid, 12345, -1)
    setuid.chmod(0o4755)
    for program, reason in ((workloads.compiled(SPIKE, "-static"), "statically linked"), (setuid, "setuid")):
        reply = daemon.leakctl("run", program)
        assert reply.returncode == 7
        assert re.search(f"is not sampled: .*{reason}", reply.stderr)
    static = ["/sbin/ldconfig", "--version"]
    assert [daemon.leakctl("run", *flags, *static).returncode for flags in ([], ["--fail-on-leak"])] == [0, 1]


def test_starts_nothing_if_it_could_not_fail_on_a_leak(start_daemon):
    reply = start_daemon("--watch-only").leakctl("run", "--fail-on-leak", "echo", "started")
    assert_refused(reply, "watch only", exit_code=125)
