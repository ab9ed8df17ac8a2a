"""What leakctl report writes, as the real readers of each format see it."""

import json
import os
import re
import resource

import pytest

from checks import assert_refused
from harness.browser import Browser
from harness.daemon import run
from harness.workloads import marked_line
from hostile import MARKUP, hostile_command

BLOCKS, BLOCK = 300, 40_000
FILE, LINE = marked_line("leak_on_cue.c")


@pytest.fixture
def browser(tmp_path):
    with Browser(tmp_path / "chromium") as browser:
        yield browser


def pprof(*words):
    reply = run("go", "tool", "pprof", *words, env=os.environ | {"GOTOOLCHAIN": "local"})
    assert (reply.returncode, reply.stderr) == (0, "")
    return reply.stdout


def assert_loaded_quietly(browser, page):
    requests = [e["params"]["request"]["url"] for e in browser.events if e["method"] == "Network.requestWillBeSent"]
    assert requests == [page.as_uri()]
    assert [e for e in browser.events if e["method"] in ("Runtime.exceptionThrown", "Log.entryAdded")] == []


def test_every_format_has_the_bytes_that_were_lost(daemon, start_workload, tmp_path):
    job = start_workload("leak_on_cue.c")
    job.expect("ready")
    with daemon.start_capture(job.pid, "--duration", "1h", "--sample-interval", 1) as capture:
        job.send(BLOCKS)
        job.expect("done")
        capture.interrupt()

    def report(*words):
        return daemon.output("report", job.pid, *words)

    assert f"11.4 MiB in {BLOCKS} blocks  heap  {FILE}:{LINE} in main" in report("--live")
    (stack,) = report("--format", "folded").splitlines()
    assert f"{FILE}:{LINE})" in stack
    assert int(stack.split()[-1]) == pytest.approx(BLOCKS * BLOCK, rel=0.001)

    assert report("-o", tmp_path / "heap.pb.gz") == ""
    row = re.search(
        rf"(\d+)B +100%  main \S+/{FILE}:{LINE}\n", pprof("-top", "-lines", "-unit=B", tmp_path / "heap.pb.gz")
    )
    assert row[1] == stack.split()[-1]
    assert f"of {BLOCKS} total" in pprof("-top", "-inuse_objects", tmp_path / "heap.pb.gz")

    def live(*words):
        return sum(int(sample["live_bytes"]) for sample in json.loads(report("--json", *words))["samples"])

    moments = json.loads(report("--live", "--json"))["moments"]
    middle = next(f"{moment:f}s" for moment in moments if live("--at", f"{moment:f}s") > 0)
    assert 0 < live("--since", middle) == live("--live") - live("--at", middle)


def test_page_draws_zooms_and_follows_the_colour_scheme(start_daemon, start_workload, browser, tmp_path):
    daemon = start_daemon("--watch-only", config='[trend]\nwarm_up = "0s"')
    job = start_workload("steady_leak.c")
    job.expect("ready")
    resource.prlimit(job.pid, resource.RLIMIT_AS, (2**30, 2**30))
    daemon.wait_for_verdict(job.pid, "GROWING")
    page = tmp_path / "leak.html"
    assert daemon.leakctl("capture", job.pid, "--duration", "6s", "-o", page, "--fail-on-leak").returncode == 4
    browser.open(page)

    line = "{}:{} in main".format(*marked_line("steady_leak.c"))
    assert re.match(r"LEAK host memory \+.*, limit reached in", browser.texts("h1")[0])
    assert browser.texts("#findings b")[0] == line
    assert "limit 1 GiB (RLIMIT_AS)" in " ".join(browser.texts("#chart text"))
    for part in ("memory", "limit", "projection"):
        assert browser.evaluate(f"document.querySelector('#chart .{part}').getBBox().width") > 10

    assert browser.texts(".frame.above") == []
    browser.click(".frame.growing")
    assert browser.texts(".frame.above")[0].startswith("all")
    assert "malloc(kBlock);" in browser.texts(".readout")[0]
    browser.click(".frame.above")
    assert browser.texts(".frame.above") == []

    own_frames = len(browser.texts(".frame"))
    browser.click("[type=checkbox]")
    assert len(browser.texts(".frame")) > own_frames

    def brightness(scheme):
        browser.prefer(scheme)
        return int(re.search(r"\d+", browser.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness("dark") < 64 < 192 < brightness("light")
    assert_loaded_quietly(browser, page)


def test_hostile_text_stays_text(daemon, start, browser, tmp_path):
    job = start(*hostile_command(tmp_path))
    job.expect("ready")
    daemon.capture(job.pid, "--duration", "6s")
    page, profile = tmp_path / "leak.html", tmp_path / "heap.pprof"
    for file in (page, profile):
        daemon.output("report", job.pid, "-o", file)
    texts = [daemon.output("report", job.pid, *words) for words in ([], ["--live"], ["--format=folded"], ["--json"])]
    for text in [*texts, pprof("-top", "-lines", profile), page.read_text()]:
        assert "onerror" in text
        assert not re.search("[\x1b\a]", text)

    browser.open(page)
    browser.click(".frame.growing")
    for selector in ("#findings code", ".readout"):
        assert MARKUP in browser.texts(selector)[0]
    assert browser.evaluate("document.title").startswith("<img src=x")
    assert browser.evaluate("[typeof pwned, document.images.length, document.scripts.length]") == ["undefined", 0, 1]
    assert_loaded_quietly(browser, page)


def test_a_process_with_no_capture(daemon, start, browser, tmp_path):
    job = start("sleep", "infinity")
    daemon.wait_until_watched(job.pid)
    assert daemon.leakctl("report", job.pid, "--fail-on-leak").returncode == 0
    assert_refused(daemon.leakctl("report", job.pid, "--format", "folded"), "capture")
    assert_refused(daemon.leakctl("report", job.pid, "-o", tmp_path / "no/page.html"), "cannot write", "no such file")
    daemon.output("report", job.pid, "-o", page := tmp_path / "page.html")
    browser.open(page)
    assert "capture" in browser.texts("#flame")[0]
    assert_loaded_quietly(browser, page)
