"""leakctl by itself: its arguments, its messages, its terminal, and its private daemon."""

import contextlib
import os
import pty
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from checks import assert_blames_marked_line, assert_first_finding_is_marked, assert_refused
from harness import LEAKCTL
from harness.daemon import WITHOUT_DAEMON, Capture, run
from harness.processes import children, has_ended, libc_code, wait_for
from harness.workloads import marked_line

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def open_folder():
    """Unlike tmp_path, anyone may read it, and it is short enough for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["capture"], "PID is required"),
        (["capture", "train.py"], "process id.*'train.py'"),
        (["report", "0"], "process id"),
        (["capture", "1", "--duration", "soon"], "--duration.*soon"),
        (["capture", "1", "--duration", "0s"], "above zero"),
        (["capture", "1", "--min-size", "4 parsecs"], "--min-size.*parsecs"),
        (["alerts", "--after=-1"], "sequence number"),
        (["report"], "one of a pid"),
        (["report", "1", "--job", "7"], "one of a pid"),
        (["report", "1", "--format", "xml"], "text.json.html.pprof.folded.*'xml'"),
        (["report", "1", "--format", "html", "--json"], "contradicts"),
        (["history", "--limit", "0"], "above zero"),
        (["top", "--host", "localhost"], "HOST:PORT"),
        (["top", "--host", "localhost:1"], "needs --tls-ca"),
        (["status", "--socket", "second"], "only top"),
        (["frobnicate"], "frobnicate"),
    ],
)
def test_explains_a_mistake(open_folder, words, complaint):
    assert_refused(run(LEAKCTL, "--socket", open_folder / "none", *words), complaint, "--help", exit_code=2)


@pytest.mark.parametrize(
    "words", [["status"], ["top"], ["history"], ["report", 1], ["alerts", "--follow"], ["capture", 1]]
)
def test_says_that_there_is_no_daemon(open_folder, words):
    socket = open_folder / "none"
    assert_refused(run(LEAKCTL, *words, "--socket", socket), f"no daemon listens on {socket}", "start", exit_code=3)


def test_says_that_the_socket_is_not_ours(daemon, open_folder):
    reply = run(*AS_NOBODY, shutil.copy(LEAKCTL, open_folder), "--socket", daemon.socket, "status")
    assert_refused(reply, "permission denied", "sudo")


def test_says_that_a_private_daemon_needs_root(open_folder, start):
    job = start("sleep", "infinity")
    reply = run(*WITHOUT_DAEMON, *AS_NOBODY, shutil.copy(LEAKCTL, open_folder), "capture", job.pid)
    assert_refused(reply, f"sudo leakctl capture {job.pid}", exit_code=3)


def test_says_that_there_is_no_leakd_to_start(open_folder, start):
    job = start("sleep", "infinity")
    reply = run(*WITHOUT_DAEMON, shutil.copy(LEAKCTL, open_folder), "capture", job.pid)
    assert_refused(reply, f"no {open_folder}/leakd", "install")


def test_says_that_the_daemon_went_away(daemon, start):
    job = start("sleep", "infinity")
    with daemon.start_capture(job.pid, "--duration", "1h") as capture:
        daemon.process.kill()
        assert capture.wait() == 3
        assert "went away" in capture.stderr.next()


def test_takes_shared_options_before_or_after_the_command(daemon):
    for words in (["--json", "--socket", daemon.socket, "status"], ["status", "--json", "--socket", daemon.socket]):
        assert '"watch_only": true' in run(LEAKCTL, *words).stdout


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colours_only_a_willing_terminal(daemon, start, no_color, coloured):
    assert "\x1b" not in daemon.output("status")
    screen, terminal = pty.openpty()
    leakctl = start(*daemon.command("status"), stdout=terminal, env={"TERM": "xterm", "NO_COLOR": no_color})
    assert leakctl.wait() == 0
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"leakd" in shown
    assert (b"\x1b[" in shown) == coloured


def test_prints_the_line_and_its_text(daemon, start_workload):
    job = start_workload("steady_leak.c")
    job.expect("ready")
    headline, first, *_ = daemon.output("capture", job.pid, "--duration", "6s").splitlines()
    assert headline.startswith(f"steady_leak (pid {job.pid}, root")
    assert "  LEAK  host memory +" in headline
    assert first.endswith(
        "heap  {}:{} in main   void* block = malloc(kBlock);  // LEAK".format(*marked_line("steady_leak.c"))
    )


def test_finds_a_process_by_name_by_job_and_in_the_history(daemon, start_workload):
    job = start_workload("steady_leak.c", env={"SLURM_JOB_ID": "88213"})
    job.expect("ready")
    daemon.capture(job.pid, "--duration", "6s")
    for words in (["steady_leak"], ["--name", "steady_leak"], ["--job", 88213]):
        assert daemon.output("report", *words).startswith(f"steady_leak (pid {job.pid}, ")
    assert_refused(daemon.leakctl("report", "--pod", "none"), "none")

    job.kill()
    row = wait_for("its entry", lambda: re.search(r"(?m)^ *(\d+) .* steady_leak .*", daemon.output("history")))
    assert re.search(rf" {job.pid} .* exited +LEAK +steady_leak.c:", row[0])
    reply = daemon.leakctl("report", "--id", row[1], "--fail-on-leak")
    assert reply.returncode == 4
    assert re.search(r"ended\)  LEAK (.*\n)+Ended ", reply.stdout)
    assert "steady_leak" not in daemon.output("history", "--oom")


class TestDoctor:
    def test_passes_a_job_that_can_be_probed_and_fails_one_that_cannot(self, daemon, start, workloads):
        jobs = [start(workloads.compiled("leak_on_cue.c", *flags)) for flags in ([], ["-static", "-s"])]
        for job in jobs:
            job.expect("ready")
            daemon.wait_until_watched(job.pid)
        assert re.search(rf"ok +daemon (.*\n)+Process {jobs[0].pid}\n +ok", daemon.output("doctor", jobs[0].pid))
        reply = daemon.leakctl("doctor", jobs[1].pid)
        assert reply.returncode == 5
        assert re.search(r"FAILED +allocator", reply.stdout)

    def test_tries_the_kernel_with_a_private_daemon(self, open_folder):
        reply = run(*WITHOUT_DAEMON, LEAKCTL, "doctor", env={"TMPDIR": open_folder, "PATH": os.environ["PATH"]})
        assert reply.returncode == 0, reply.stdout
        assert re.search(r"limited +daemon +none is running(.*\n)+ +(ok|limited) +probes", reply.stdout)
        assert "--watch-only" not in reply.stdout
        assert not any(open_folder.iterdir())

    def test_checks_what_it_can_with_no_root_and_no_daemon(self, open_folder):
        reply = run(*WITHOUT_DAEMON, *AS_NOBODY, shutil.copy(LEAKCTL, open_folder), "doctor")
        assert reply.returncode == 5
        assert re.search(r"FAILED +daemon(.*\n)+ +ok +kernel(.*\n)+.*sudo leakctl doctor", reply.stdout)


class TestRun:
    SHOW_VARIABLE = ("--", "printenv", "CUDA_INJECTION64_PATH")

    @pytest.fixture
    def installed(self, open_folder):
        """A leakctl with an empty stand-in for the CUPTI library, which only CUDA would load."""
        for folder in ("bin", "lib"):
            (open_folder / folder).mkdir()
        library = open_folder / "lib/libleakd_cupti.so"
        library.touch()
        return shutil.copy(LEAKCTL, open_folder / "bin"), library

    @pytest.mark.parametrize("mark", [["--"], []])
    def test_passes_words_output_and_status_through(self, mark):
        words = ["[1,2]", "", "--", "--help", "status", "a b"]
        script = 'printf "%s|" "$@"; cat >&2; exit 42'
        reply = run(LEAKCTL, "--socket", "/none", "run", *mark, "sh", "-c", script, "sh", *words, input="in")
        assert (reply.returncode, reply.stdout) == (42, "|".join(words) + "|")
        assert re.fullmatch("leakctl: there will be no summary: .*/none.*\nin", reply.stderr)

    def test_becomes_the_job(self, start):
        job = start(LEAKCTL, "run", "--no-summary", "--", "sh", "-c", "echo $$; exec sleep infinity")
        job.expect(str(job.pid))
        job.signal(signal.SIGTERM)
        assert job.wait() == -signal.SIGTERM

    def test_says_why_the_command_did_not_start(self, open_folder):
        assert_refused(run(LEAKCTL, "run", "--", "no-such-program"), "no-such-program", exit_code=127)
        assert_refused(run(LEAKCTL, "run", "--", open_folder), "permission denied", exit_code=126)
        assert_refused(run(LEAKCTL, "run", "--"), "COMMAND is required", exit_code=2)

    def test_injects_the_library_only_on_request(self, installed):
        leakctl, library = installed
        assert run(leakctl, "run", "--cupti", *self.SHOW_VARIABLE, env={}).stdout == f"{library}\n"
        assert run(leakctl, "run", *self.SHOW_VARIABLE, env={}).stdout == ""

    def test_leaves_another_tools_injection_alone(self, installed):
        reply = run(installed[0], "run", "--cupti", *self.SHOW_VARIABLE, env={"CUDA_INJECTION64_PATH": "/nsys.so"})
        assert_refused(reply, "CUDA_INJECTION64_PATH", "/nsys.so", exit_code=125)

    def test_says_that_the_library_is_absent(self, installed):
        leakctl, library = installed
        library.unlink()
        assert_refused(run(leakctl, "run", "--cupti", *self.SHOW_VARIABLE), str(library), "toolkit", exit_code=125)


class TestPrivateDaemon:
    @pytest.fixture
    def capture_alone(self, open_folder):
        """Gives the capture, and the pid of the daemon that it started."""
        with contextlib.ExitStack() as stack:

            def start(pid, *flags):
                command = [*WITHOUT_DAEMON, LEAKCTL, "capture", pid, "--json", *flags]
                capture = stack.enter_context(Capture(command, env={"TMPDIR": str(open_folder)}))
                (daemon,) = children(capture.pid)
                assert any(open_folder.iterdir())
                return capture, daemon

            yield start

    def test_finds_the_line_and_leaves_nothing(self, capture_alone, start_workload, open_folder):
        job = start_workload("steady_leak.c")
        job.expect("ready")
        capture, daemon = capture_alone(job.pid, "--duration", "6s")
        assert_blames_marked_line(capture.report(), "steady_leak.c")
        assert has_ended(daemon)
        assert not any(open_folder.iterdir())

    def test_outlives_ctrl_c_to_report(self, capture_alone, start_workload, open_folder):
        job = start_workload("leak_on_cue.c")
        job.expect("ready")
        capture, daemon = capture_alone(job.pid, "--duration", "1h", "--sample-interval", 1)
        job.send(300)
        job.expect("done")
        assert_first_finding_is_marked(capture.interrupt(), "leak_on_cue.c")
        assert has_ended(daemon)
        assert not any(open_folder.iterdir())

    def test_dies_with_leakctl(self, capture_alone, start_workload):
        job = start_workload("steady_leak.c")
        job.expect("ready")
        unprobed = libc_code(job.pid)
        capture, daemon = capture_alone(job.pid, "--duration", "1h")
        capture.signal(signal.SIGKILL)
        wait_for("the daemon to end", lambda: has_ended(daemon))
        wait_for("the probes to come off", lambda: libc_code(job.pid) == unprobed)

    def test_needs_a_process(self):
        assert_refused(run(*WITHOUT_DAEMON, LEAKCTL, "capture", 2**22 + 1), "no process 4194305")
