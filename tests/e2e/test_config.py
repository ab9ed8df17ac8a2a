"""The configuration file, as an operator checks and reloads it."""

import signal

import pytest

from harness import LEAKD
from harness.daemon import run
from harness.processes import wait_for


def check(path):
    return run(LEAKD, "--check-config", "--config", path)


def test_accepts_sizes_and_durations_as_people_type_them(tmp_path):
    path = tmp_path / "leakd.toml"
    path.write_text('[trend]\nmin_growth = "512MiB"\n[alerts]\nurgent_within = "1h30m"\n')
    reply = check(path)
    assert reply.returncode == 0, reply.stderr


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("# a typo\nwatch_onyl = true\n", 2, "watch_only"),
        ('\n[alerts]\nurgent_within = "soon"\n', 3, "duration"),
        ("watch_only = 7\n", 1, "true or false"),
        ("\n\n\n[alerts\n", 4, "]"),
    ],
)
def test_refuses_a_mistake_with_its_place(tmp_path, text, line, expected):
    path = tmp_path / "leakd.toml"
    path.write_text(text)
    reply = check(path)
    assert reply.returncode != 0
    assert f"{path}:{line}:" in reply.stderr
    assert expected in reply.stderr


def test_refuses_a_missing_file(tmp_path):
    reply = check(tmp_path / "absent.toml")
    assert reply.returncode != 0
    assert "absent.toml" in reply.stderr


def test_reloads_good_settings_and_keeps_them_over_bad_ones(start_daemon):
    daemon = start_daemon()
    assert not daemon.status()["watch_only"]

    daemon.config.write_text("watch_only = true\n")
    daemon.process.signal(signal.SIGHUP)
    wait_for("the new setting", lambda: daemon.status()["watch_only"])

    daemon.config.write_text("watch_only = false\nbogus = 1\n")
    daemon.process.signal(signal.SIGHUP)
    wait_for("the complaint", lambda: f"{daemon.config}:2:" in daemon.log())
    assert daemon.status()["watch_only"]


def test_an_excluded_process_is_left_alone_until_a_reload(start_workload, start_daemon):
    excluded, included = start_workload("loader_threads.c"), start_workload("steady_leak.c")
    daemon = start_daemon("--watch-only", config='[[exclude]]\nname = ["loader_*"]\n')

    def suspects():
        return {suspect["process"]["pid"] for suspect in daemon.status()["suspects"]}

    daemon.wait_for_verdict(included.pid, "GROWING")
    assert suspects() == {included.pid}
    daemon.config.write_text("")
    daemon.process.signal(signal.SIGHUP)
    wait_for("both to be suspects", lambda: suspects() == {included.pid, excluded.pid})
    daemon.config.write_text('[[exclude]]\nname = ["steady_*"]\n')
    daemon.process.signal(signal.SIGHUP)
    wait_for("its time left to be dropped", lambda: suspects() == {excluded.pid})
