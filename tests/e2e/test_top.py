"""leakctl top, in tmux and into a pipe."""

import contextlib
import json
import re
import shutil

import pytest

from checks import assert_refused
from harness import LEAKCTL
from harness.daemon import run
from harness.terminal import Terminal
from harness.tls import Authority
from harness.workloads import marked_line
from hostile import MARKUP, hostile_command

LEAK_LINE = "{}:{}".format(*marked_line("steady_leak.c"))
COLOUR = r"\x1b\[[0-9;]*3[1-7]m"


@pytest.fixture
def terminal():
    with contextlib.ExitStack() as stack:
        yield lambda command, *size, **env: stack.enter_context(Terminal(command, *size, **env))


@pytest.fixture
def family(start):
    """A job of three processes, and the pids of the two sleepers in it."""
    job = start("sh", "-c", "sleep infinity & echo $!; sleep infinity & echo $!; wait")
    return job, [int(job.stdout.next()) for _ in range(2)]


@pytest.fixture
def family_daemon(start_daemon, family):
    daemon = start_daemon("--watch-only", scope=family[0].pid)
    for pid in family[1]:
        daemon.wait_until_watched(pid)
    return daemon


def test_captures_and_opens_the_findings(daemon, start_workload, terminal):
    job = start_workload("steady_leak.c")
    job.expect("ready")
    top = terminal(daemon.command("top"))
    top.wait_for("steady_leak")
    top.press("/", "steady_l", "Enter")
    top.wait_for("steady_leak", without="python")
    top.press("c")
    top.wait_for(f"Capture pid {job.pid} ")
    top.press("y")
    top.wait_for(f"Captured pid {job.pid}: LEAK")
    top.wait_for(rf"^ *{job.pid} .*steady_leak .*[▁-█] +\+[0-9.]+G/h .* LEAK +steady_")
    top.press("Enter")
    top.wait_for(f"Stack of {LEAK_LINE} in main")
    top.press("l")
    top.wait_for(rf"MiB in \d+ blocks  heap  {LEAK_LINE}")
    top.press("q", "F10")
    top.wait_for("^exit code 0", without="Help")


def test_sorts_folds_and_survives_a_resize(family, family_daemon, terminal):
    low, high = sorted(family[1])
    top = terminal(family_daemon.command("top"), LINES="24", COLUMNS="80")
    top.wait_for(r"sh \(3\)")
    top.press("N")
    top.wait_for(rf"PID▽(.*\n)+ *{low} .*sleep.*\n(.*\n)? *{high} ")
    top.press("I")
    top.wait_for(rf"PID△(.*\n)+ *{high} .*sleep.*\n(.*\n)? *{low} ")
    top.press("F5")
    top.wait_for(r"sh \(3\)", without="├")
    for width, height in ((150, 40), (10, 3), (80, 24)):
        top.resize(width, height)
        top.wait_for(rf"\A(.*\n){{{height - 1}}}F1Help")
    top.press("F1")
    top.wait_for("only your own jobs")
    top.press("C-c")
    top.wait_for("^exit code 0", without="only your own jobs")


def test_survives_a_restart_of_the_daemon(family_daemon, terminal):
    top = terminal(family_daemon.command("top"))
    top.wait_for(r"sh \(3\)")
    family_daemon.process.kill()
    top.wait_for("retrying", without=r"sh \(3\)")
    family_daemon.start()
    top.wait_for(r"sh \(3\)", without="retrying")


def test_heeds_no_color_and_the_locale(family_daemon, terminal):
    usual = terminal(family_daemon.command("top"))
    usual.wait_for("└ s")
    assert re.search(COLOUR, usual.text(escapes=True))
    bare = terminal(family_daemon.command("top"), NO_COLOR="1", LC_ALL="C")
    assert bare.wait_for("` s").isascii()
    assert not re.search(COLOUR, bare.text(escapes=True))
    assert "\x1b[7m" in bare.text(escapes=True)


def test_says_why_it_cannot_start(family_daemon, terminal, tmp_path):
    terminal([LEAKCTL, "top", "--socket", "/none"]).wait_for(r"no daemon listens(.*\n)+exit code 3")
    terminal(family_daemon.command("top"), TERM="unheard-of").wait_for(r"Set TERM(.*\n)+exit code 1")


def test_shows_hostile_text_as_text(daemon, start, terminal, tmp_path):
    job = start(*hostile_command(tmp_path))
    job.expect("ready")
    daemon.capture(job.pid, "--duration", "6s")
    top = terminal(daemon.command("top", "--filter", "onerror"), 250, 40)
    assert "{}%s.py" in top.wait_for(re.escape(MARKUP))
    top.press("Enter")
    assert MARKUP in top.wait_for("Stack of <img")
    assert "pwned" not in top.tmux("display-message", "-p", "#{pane_title}")
    assert not re.search("[\x1b\a]", daemon.output("top"))


def test_prints_a_plain_table_into_a_pipe(family, family_daemon):
    job, sleepers = family
    heading, leader, *members = family_daemon.output("top").splitlines()
    assert heading.split() == ["PID", "USER", "JOB", "NAME", "MEM", "GPU", "RATE", "LEFT", "VERDICT", "LINE"]
    assert re.match(rf" *{job.pid} +root +\S+ +sh \(3\) ", leader)
    assert {int(row.split()[0]) for row in members} == {job.pid, *sleepers}
    assert json.loads(family_daemon.output("top", "--json"))["jobs"][0]["process_count"] == 3


def test_shows_the_hosts_that_answer(family, family_daemon, start, start_daemon, terminal):
    other = start_daemon("--watch-only", scope=start("tail", "-f", "/dev/null").pid)
    command = family_daemon.command("top", "--socket", other.socket, "--socket", "/none", "--sort", "name")
    reply = run(*command)
    assert reply.returncode == 3
    assert re.search(r"(?s)^HOST .* sh \(3\) .* tail ", reply.stdout)
    terminal(command, 120, 30).wait_for(r"no daemon listens on /none(.*\n)+.* sh \(3\) (.*\n)+.* tail ")


def test_reaches_hosts_over_mutual_tls(start, start_daemon, terminal, tmp_path):
    authority, stranger = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    jobs = [start("sleep", "infinity"), start("tail", "-f", "/dev/null")]
    daemons = [start_daemon("--watch-only", *authority.daemon_flags(), scope=job.pid) for job in jobs]
    hosts = [daemon.status()["tcp_address"] for daemon in daemons]

    def files(trusted, issuer):
        certificate, key = issuer.issue("operator")
        return {"LEAKCTL_TLS_CA": trusted.certificate, "LEAKCTL_TLS_CERT": certificate, "LEAKCTL_TLS_KEY": key}

    for trusted, issuer in ((authority, stranger), (stranger, authority)):
        reply = run(LEAKCTL, "top", "--host", hosts[0], env=files(trusted, issuer))
        assert_refused(reply, f"cannot reach {hosts[0]}", "certificates", exit_code=3)
    good = files(authority, authority)
    assert_refused(run(LEAKCTL, "status", "--host", hosts[0], "--tls-ca", "/dev/null", env=good), "not a PEM file")

    top = terminal([LEAKCTL, "top", "--host", ",".join(hosts), "--sort", "name"], **good)
    top.wait_for(r" sleep .*\n.* tail ")
    top.press("Down", "Enter")
    top.wait_for(rf"\Atail \(pid {jobs[1].pid}")


def test_shows_a_user_only_their_own(daemon, start, terminal):
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    for job in (start("sleep", "infinity"), start(*as_nobody, "tail", "-f", "/dev/null")):
        daemon.wait_until_watched(job.pid)
    daemon.folder.chmod(0o755)
    top = terminal([*as_nobody, shutil.copy(LEAKCTL, daemon.folder), "top", "--socket", daemon.socket])
    assert "sleep" not in top.wait_for(r"of yours(.*\n)+.* nobody .* tail ")
