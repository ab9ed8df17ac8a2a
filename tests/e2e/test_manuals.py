"""The man pages and completion scripts that the build derives from the programs."""

import re

import pytest

from harness import BUILD, LEAKCTL, LEAKD, ROOT
from harness.daemon import run
from harness.terminal import Terminal

SHARE = BUILD / "share"


def options_of(*command):
    return set(re.findall(r"--[a-z][a-z-]+", run(*command, "--help").stdout))


def rendered(page):
    reply = run("mandoc", "-T", "ascii", "-O", "width=1000", "-W", "error", SHARE / "man" / page)
    assert (reply.returncode, reply.stderr) == (0, "")
    return re.sub(".\b", "", reply.stdout)


def test_man_pages_have_every_option():
    commands = re.findall(r"(?m)^  ([a-z]+) ", run(LEAKCTL, "--help").stdout)
    assert "top" in commands
    options = set().union(*(options_of(LEAKCTL, command) for command in commands))
    for page, expected in (("man1/leakctl.1", options), ("man8/leakd.8", options_of(LEAKD))):
        assert expected - set(re.findall(r"--[a-z-]+", rendered(page))) == set()


def test_the_docs_and_the_man_page_give_the_same_exit_codes():
    documented = re.findall(r"(?m)^\| (\d{1,3}) \| (.*) \|$", (ROOT / "docs/leakctl.md").read_text().replace("`", ""))
    assert documented == re.findall(r"(?m)^ +(\d+) +(.*)$", rendered("man1/leakctl.1"))


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        (["bash", "--norc"], f"source {SHARE}/bash-completion/completions/leakctl"),
        (["zsh", "-f"], f"fpath+={SHARE}/zsh/vendor-completions; autoload compinit; compinit -uD"),
    ],
    ids=["bash", "zsh"],
)
def test_tab_completes(shell, setup, tmp_path):
    (tmp_path / "page.html").touch()
    with Terminal(shell, 200, 24, HISTFILE="") as terminal:
        terminal.press(f"cd {tmp_path}; {setup}; echo $((6 * 7))", "Enter")
        terminal.wait_for("^42")
        terminal.press("leakctl --js\t--socket x rep\t--fo\tfo\t--fai\t-o pa\t")
        terminal.wait_for("leakctl --json --socket x report --format folded --fail-on-leak -o page.html")
