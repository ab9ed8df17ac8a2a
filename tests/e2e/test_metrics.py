"""The exporter, the alert rules and the dashboard, against a real Prometheus and a real Alertmanager."""

import json
import re
import shutil
import socket

import pytest

from harness import BUILD, LEAKD, ROOT, gpu
from harness.cgroups import memory_cgroup
from harness.daemon import http_get, run
from harness.processes import is_probed, wait_for

MONITORING = BUILD / "monitoring/usr"
RULES = ROOT / "deploy/prometheus/leakd.rules.yml"


def promtool(*words, **options):
    reply = run(MONITORING / "bin/promtool", *words, **options)
    assert reply.returncode == 0, reply.stdout + reply.stderr


@pytest.fixture
def cgroup():
    with memory_cgroup(1 << 30) as made:
        yield made


@pytest.fixture
def serve(start, tmp_path):
    """Starts a server on a free port of loopback, and gives its address. JSON is YAML too."""

    def serve(program, config, *flags):
        (tmp_path / f"{program}.yml").write_text(json.dumps(config))
        # Debian's builds look for their templates where the package would have put them.
        script = f'mount --bind {MONITORING}/share /usr/share && exec "$@"'
        command = [MONITORING / "bin" / program, f"--config.file={program}.yml", "--web.listen-address=127.0.0.1:0"]
        log = tmp_path / f"{program}.log"
        with log.open("w") as output:
            start("unshare", "--mount", "sh", "-c", script, "sh", *command, *flags, cwd=tmp_path, stderr=output)
        return wait_for(program, lambda: re.search(r'"Listening on" address=(\S+)', log.read_text()))[1]

    return serve


def test_the_rules_pass_their_tests():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", RULES.with_name("leakd.rules.test.yml"))


def test_a_leak_reaches_alertmanager_and_each_panel_of_the_dashboard(cgroup, start, workloads, start_daemon, serve):
    job = start(*cgroup.command(workloads.compiled("steady_leak.c")))
    exporter = start_daemon(metrics="127.0.0.1:0").status()["metrics_address"]
    routing = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}
    alertmanager = serve("prometheus-alertmanager", routing, "--storage.path=alerts", "--cluster.listen-address=")
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(RULES)],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [{"job_name": "leakd", "static_configs": [{"targets": [exporter]}]}],
    }
    prometheus = serve("prometheus", config, "--storage.tsdb.path=series")

    def query(expression):
        return json.loads(http_get(prometheus, "/api/v1/query", query=expression))["data"]["result"]

    (alert,) = wait_for("an alert", lambda: json.loads(http_get(alertmanager, "/api/v2/alerts")), interval=1)
    expected = {"alertname": "LeakdJobNearLimit", "job_id": f"session:{job.pid}", "name": "steady_leak"}
    assert alert["labels"].items() >= expected.items()
    wait_for("the line to be found", lambda: query('ALERTS{alertname="LeakdJobLeaks"}'), interval=1)
    wait_for("its cost to show", lambda: query("leakd_probe_cost_seconds_total > 0"), interval=1)
    text = http_get(exporter, "/metrics")
    promtool("check", "metrics", input=text)
    documented = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE))
    served = set(re.findall(r"^# TYPE ((?:leakd|process)_\w+)", text, re.MULTILINE))
    assert set(re.findall(r"leakd_\w+", RULES.read_text())) <= served <= documented

    for panel in json.loads((ROOT / "deploy/grafana/leakd.json").read_text())["panels"]:
        for target in panel["targets"]:
            assert query(re.sub(r"\$__\w+", "1m", target["expr"].replace("$instance", ".*"))), panel["title"]

    job.kill()
    wait_for("its series to go", lambda: not query(f'{{job_id="session:{job.pid}", __name__=~"leakd.*"}}'), interval=1)


def test_a_jobs_pools_are_summed_by_device(start, workloads, start_daemon, connect, tmp_path):
    machine = gpu.Machine(tmp_path)
    daemon = start_daemon(launcher=machine.launcher(), metrics="127.0.0.1:0")
    api, environment = connect(daemon), machine.environment(SLURM_JOB_ID=7)
    leaking, caching = (
        start(gpu.program(workloads, "pool_job.c"), mode, env=environment) for mode in ("leak", "caching")
    )
    for rank in (leaking, caching):
        rank.expect("ready")
        wait_for("its probes", lambda rank=rank: is_probed(rank.pid, "libc10.so"))
        rank.send()
    daemon.wait_for_verdict(leaking.pid, "LEAK")

    (job,) = api.ListJobs(filter={"job": "7"}).jobs
    assert (job.worst_pid, job.summary.memory, job.summary.device) == (leaking.pid, api.v1.MEMORY_POOL, gpu.uuid(0))
    (device,) = (account for account in job.summary.accounts if account.memory == api.v1.MEMORY_GPU)
    assert device.used_bytes == job.summary.gpu_bytes == sum(rank.summary.gpu_bytes for rank in job.processes) > 0
    text = http_get(api.GetStatus().metrics_address, "/metrics")
    promtool("check", "metrics", input=text)
    pool = f'job_id="{job.id}",memory="pool",device="{gpu.uuid(0)}",allocator="PyTorch"'
    assert f'leakd_job_verdict{{{pool},verdict="leak"}} 1' in text
    assert f"leakd_job_time_left_seconds{{{pool}}}" in text
    assert f'leakd_gpu_capacity_bytes{{device="{gpu.uuid(0)}"}}' in text

    leaking.kill()
    (entry,) = wait_for("its history", lambda: api.ListHistory(filter={"verdicts": ["VERDICT_LEAK"]}).entries)
    profile = api.GetProfile(subject={"history_id": entry.history_id})
    grower = max(profile.samples, key=lambda sample: sample.bytes_per_second)
    assert (grower.memory, grower.device) == (api.v1.MEMORY_POOL, gpu.uuid(0))
    assert gpu.marked("pool_job.c")[1] in [profile.frames[index].line for index in grower.frames]


def test_a_name_stays_text_and_no_command_line_is_a_label(start, workloads, start_daemon, tmp_path):
    program = shutil.copy(workloads.compiled("sudden_need.c"), tmp_path / 'a"} 1\nforged{b="\\\x1b')
    job = start(program, 20, "--password=hunter2")
    exporter = start_daemon("--watch-only", metrics="127.0.0.1:0").status()["metrics_address"]
    wait_for("the job's series", lambda: f'"session:{job.pid}"' in http_get(exporter, "/metrics"))
    text = http_get(exporter, "/metrics")
    promtool("check", "metrics", input=text)
    assert "forged" in text
    assert not re.search(r"^forged|\x1b|hunter2", text, re.MULTILINE)


def test_a_taken_port_stops_nothing_and_is_used_once_it_is_free(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        address = f"127.0.0.1:{squatter.getsockname()[1]}"
        daemon = start_daemon(metrics=address)
        status = daemon.status()
        assert status["processes"] > 0
        assert status["metrics_address"] == ""
        assert f"{address} is taken" in daemon.log()
    wait_for("the exporter", lambda: daemon.status()["metrics_address"] == address, interval=0.5)
    assert "leakd_processes" in http_get(address, "/metrics")


def scrape_as(uid, host, port):
    client = ["socat", "-t60", "-", f"TCP:{host}:{port}"]  # it closes its own half after the request
    return run(*client, input="GET /metrics HTTP/1.0\r\n\r\n", user=uid).stdout


@pytest.mark.parametrize("host", ["127.0.0.1", "[::ffff:127.0.0.1]"])
def test_of_local_users_only_system_accounts_and_named_ones_get_the_page(start_daemon, host):
    daemon = start_daemon("--metrics-user", 61001, "--metrics-user", "nobody", metrics="127.0.0.1:0")
    port = daemon.status()["metrics_address"].rpartition(":")[2]
    for uid in (0, 999, 61001, 65534):
        assert "leakd_processes" in scrape_as(uid, host, port)
    for uid in (1000, 61002):
        reply = scrape_as(uid, host, port)
        assert " 403 " in reply and f"--metrics-user {uid}" in reply and "leakd_" not in reply


def test_an_unknown_metrics_user_is_refused():
    reply = run(LEAKD, "--check-config", "--metrics-user", "no-such-user")
    assert reply.returncode == 2 and 'no user "no-such-user"' in reply.stderr


def test_a_scraper_on_another_host_gets_the_page(start_daemon):
    """Each host is a network namespace, and the scraper has a uid that a local one would be refused for."""
    daemon = start_daemon(launcher=["unshare", "--net", LEAKD], metrics="0.0.0.0:9753")
    script = f"""ip link add far type veth peer name near netns {daemon.process.pid}
        near() {{ nsenter --net --target {daemon.process.pid} "$@"; }}
        ip address add 192.0.2.2/24 dev far; near ip address add 192.0.2.1/24 dev near
        ip link set far up; near ip link set near up; near ip link set lo up
        scrape='setpriv --reuid 61002 socat -t60 - TCP:192.0.2.1:9753'
        for place in env near; do printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' | $place $scrape | grep ^HTTP; done"""
    reply = run("unshare", "--net", "sh", "-ec", script)
    assert re.findall(r"\d{3}", reply.stdout) == ["200", "403"], reply.stderr
