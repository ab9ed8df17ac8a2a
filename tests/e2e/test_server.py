"""leakd's life on a server, from the package to the purge. Only here does it watch a whole machine.

A boot takes minutes, so the steps share one.
"""

import json
import re
import shutil

import pytest

from checks import assert_blames_marked_line, assert_first_finding_is_marked
from harness.daemon import run
from harness.packages import pack
from harness.processes import wait_for
from harness.server import SLOW_PATIENCE, Server
from harness.workloads import SOURCES, Workloads, marked_line

pytestmark = pytest.mark.full

MIB = 1 << 20
MOST_EXPOSURE = 3.6
AS_ALICE = "setpriv --reuid alice --regid alice --init-groups"
LEAK = "sleep infinity | /home/alice/steady_leak"
APT = "DEBIAN_FRONTEND=noninteractive apt-get -qq"
EPILOG = "/usr/libexec/leakd/slurm-epilog"

SLURM_CONF = f"""
ClusterName=test
SlurmctldHost=node1
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
MessageTimeout=100
Epilog={EPILOG}
NodeName=node1 CPUs=1 RealMemory=1800
PartitionName=all Nodes=node1 Default=YES
"""


def eventually(what, check):
    return wait_for(what, check, SLOW_PATIENCE, interval=10)


def shown(server, name, unit="leakd"):
    return server.run(f"systemctl show {unit} --value --property {name}")


def report_once(server, selector, condition):
    def check():
        reply = server.attempt(f"leakctl report {selector} --json")
        return reply.returncode == 0 and condition(report := json.loads(reply.stdout)) and report

    return eventually(f"the report on {selector}", check)


def is_leak(report):
    assert not any("capture failed" in note for note in report["notes"]) and "ending" not in report, report
    return report["verdict"] == "VERDICT_LEAK"


def prepare(server, folder):
    """The job's binary and source are in a home folder that only its user can enter."""
    assert server.run("for name in cc gcc g++ clang nvcc; do command -v $name || true; done") == ""
    workloads = Workloads(folder)
    names = ("steady_leak.c", "causes/mappings.c", "causes/shared.c")
    programs = [workloads.compiled(name, f"-ffile-prefix-map={SOURCES}=/home/alice") for name in names]
    for file in (SOURCES / "steady_leak.c", SOURCES / "batch_names.py", *programs):
        shutil.copy(file, server.share)
    server.run(f"""
        useradd --create-home alice
        chmod 700 /home/alice
        cd /share; {AS_ALICE} cp steady_leak.c batch_names.py steady_leak mappings shared /home/alice
    """)


def the_tarball_finds_a_leak(server, folder):
    """Before any library that leakd needs has been installed."""
    shutil.copy(pack("TGZ", folder), server.share / "leakd.tar.gz")
    server.run(f"""
        mkdir -m 700 '/root/any place'
        tar -C '/root/any place' --strip-components=1 -xf /share/leakd.tar.gz
        systemd-run --unit first --uid alice sh -c '{LEAK}'
    """)
    pid = eventually("the job", lambda: server.attempt("pgrep -x steady_leak").stdout.strip())
    report = json.loads(server.run(f"'/root/any place/bin/leakctl' capture {pid} --duration 20s --json"))
    assert_first_finding_is_marked(report, "steady_leak.c")
    server.run("systemctl stop first; rm -r '/root/any place'")


def the_package_installs_and_starts(server, folder):
    server.share_dependencies(shutil.copy(pack("DEB", folder), server.share / "leakd.deb"))
    server.run(f"{APT} install /share/leakd.deb /share/dependencies/*.deb")
    assert (shown(server, "ActiveState"), shown(server, "UnitFileState")) == ("active", "enabled")
    assert server.run("systemd-analyze verify --man=no leakd.service 2>&1; dpkg --verify leakd") == ""
    checks = {check["name"]: check["state"] for check in server.ask("doctor")["machine"]}
    assert checks["OOM kills"] == checks["history"] == "STATE_OK"
    assert "listening on" in server.run("journalctl --unit leakd --priority info..info")
    print(analysis := server.run("systemd-analyze security leakd"))
    assert float(re.search(r"exposure level for leakd.service: ([\d.]+)", analysis)[1]) <= MOST_EXPOSURE


def it_names_a_line_in_a_confined_job_and_explains_its_kill(server):
    confinement = "-p MemoryMax=1500M -p SystemCallFilter=@system-service -p PrivateTmp=yes"
    server.run(f"systemd-run --unit train --uid alice {confinement} sh -c '{LEAK}'")
    report = report_once(server, "--job service:train.service", is_leak)
    assert_blames_marked_line(report, "steady_leak.c")
    assert report["findings"][0]["line"]["source"].endswith("// LEAK")
    assert report["exhaustion"]["limit"] == "cgroup /system.slice/train.service"
    assert int(report["exhaustion"]["limit_bytes"]) == 1500 * MIB

    limit = (int(shown(server, "MemoryCurrent", "train")) // MIB + 30) * MIB
    server.run(f"systemctl set-property train MemoryMax={limit}")
    ending = report_once(server, report["process"]["pid"], lambda report: "ending" in report)["ending"]
    assert (ending["kind"], ending["cause"]) == ("KIND_OOM_KILLED", "CAUSE_LEAK")
    assert (ending["limit"], int(ending["limit_bytes"])) == ("cgroup /system.slice/train.service", limit)


def its_confinement_hides_no_kind_of_memory(server):
    alone = "--setenv EMULATED=1 -p PrivateIPC=yes -p TemporaryFileSystem=/dev/shm:mode=1777"
    kinds = {"mappings raw": "MAPPINGS", "shared file": "SHARED_MEMORY", "shared segment": "SHARED_MEMORY"}
    for command, kind in kinds.items():
        server.run(f"systemd-run --unit kind --uid alice --service-type exec {alone} /home/alice/{command}")
        report = report_once(server, shown(server, "MainPID", "kind"), is_leak)
        assert report["causes"][0]["kind"] == f"KIND_{kind}", report
        server.run("systemctl stop kind")


def a_user_gets_no_metrics(server):
    scrape = "python3 -c 'import urllib.request as web; print(web.urlopen(\"http://127.0.0.1:9753/metrics\").read())'"
    assert "leakd_can_probe 1" in server.run(scrape)
    assert "403" in server.attempt(f"{AS_ALICE} {scrape}").stderr


def it_reloads_and_survives_a_stall(server):
    assert shown(server, "NRestarts") == "0"
    server.run("mkdir /etc/leakd; echo 'watch_only = 7' >/etc/leakd/leakd.toml")
    assert server.attempt("systemctl reload leakd").returncode != 0
    server.run("echo 'watch_only = true' >/etc/leakd/leakd.toml; systemctl reload leakd")
    eventually("the new settings", lambda: server.ask("status")["watch_only"])

    server.run(f"rm -r /etc/leakd; kill -STOP {shown(server, 'MainPID')}")
    eventually("the watchdog", lambda: (shown(server, "NRestarts"), shown(server, "ActiveState")) == ("1", "active"))
    assert not server.ask("status")["watch_only"]


def start_slurm(server):
    (server.share / "slurm.conf").write_text(SLURM_CONF)
    server.run(f"""
        ip address add 10.0.0.1/32 dev lo
        echo '10.0.0.1 node1' >>/etc/hosts
        cp /share/slurm.conf /etc/slurm
        sed -i.usual 's/^seconds_allowed=.*/&0/' {EPILOG} # for the emulation
        echo ConstrainRAMSpace=yes >/etc/slurm/cgroup.conf
        systemctl restart munge slurmctld slurmd
    """)
    wait_until_idle(server)


def wait_until_idle(server):
    def is_idle():
        state = server.attempt("squeue --noheader; sinfo --noheader --format %T").stdout.strip()
        assert "drain" not in state
        return state == "idle"

    eventually("an idle node", is_idle)


def submit(server, options):
    return server.run(f"cd /home/alice; {AS_ALICE} sbatch --parsable {options}")


def a_slurm_job_gets_its_report(server):
    server.run(f"{AS_ALICE} mkdir '/home/alice/my logs'; echo secret >/root/victim")
    job = submit(server, "--mem 1200M --output 'my logs/%j.out' --wrap 'srun python3 batch_names.py'")
    stem = f"/home/alice/my logs/leakd-{job}-node1"
    server.run(f"{AS_ALICE} ln -s /root/victim '{stem}.txt'; {AS_ALICE} mkfifo '{stem}.html'")
    report = report_once(server, f"--job {job}", is_leak)
    assert_blames_marked_line(report, "batch_names.py")
    process = report["process"]
    assert (report["job"]["id"], process["slurm_job"], process["user"]) == (f"slurm:{job}", job, "alice")
    assert int(report["exhaustion"]["limit_bytes"]) == 1200 * MIB

    server.run(f"systemd-run --unit salloc-double --uid alice --setenv SLURM_JOB_ID={job} sleep infinity")
    report_once(server, shown(server, "MainPID", "salloc-double"), bool)
    server.run(f"scancel {job}")
    wait_until_idle(server)
    server.run("systemctl stop salloc-double")
    for suffix in ("txt", "html"):
        assert server.run(f"stat --format '%U %a %F' '{stem}.{suffix}'") == "alice 600 regular file"
    assert "{}:{}".format(*marked_line("batch_names.py")) in server.run(f"cat '{stem}.txt'")
    assert server.run("cat /root/victim") == "secret"
    return job


def a_killed_slurm_job_gets_one_and_a_healthy_one_none(server):
    server.run(f"{AS_ALICE} mkdir /home/alice/work")
    submit(server, "--mem 100M --chdir work --output /dev/null --wrap 'sleep 8'")
    killed = submit(server, "--mem 60M --chdir work --output /dev/null --wrap 'python3 ../batch_names.py'")
    wait_until_idle(server)
    assert server.run("ls -A /home/alice/work").split() == [f"leakd-{killed}-node1.{end}" for end in ("html", "txt")]
    assert "killed" in server.run(f"cat /home/alice/work/leakd-{killed}-node1.txt").lower()


def the_epilog_neither_fails_nor_hangs(server, job):
    server.run(f"mv {EPILOG}.usual {EPILOG}; env -i {EPILOG}")
    hanging_double = "/usr/local/bin/scontrol"
    server.run(f"""
        printf '#!/bin/sh\\ntouch /tmp/asked\\nexec sleep 100000\\n' >{hanging_double}
        chmod 755 {hanging_double}
        env -i SLURM_JOB_ID={job} SLURM_JOB_UID=$(id -u alice) SLURM_JOB_GID=$(id -g alice) {EPILOG}
        rm {hanging_double} /tmp/asked
    """)
    eventually("its processes to end", lambda: server.attempt("pgrep --uid alice").returncode == 1)

    server.run("systemctl stop leakd")
    submit(server, "--mem 100M --output /dev/null --wrap true")
    wait_until_idle(server)
    assert "leakd" in server.run("journalctl --quiet --output cat --identifier leakd-epilog")
    server.run("systemctl start leakd; systemctl stop slurmd slurmctld")


def an_upgrade_keeps_the_history(server, folder):
    """The later package has the same files."""
    assert run("dpkg-deb", "--raw-extract", server.share / "leakd.deb", folder / "later").returncode == 0
    control = folder / "later/DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
    assert run("dpkg-deb", "-Znone", "--build", folder / "later", server.share / "later.deb").returncode == 0

    kills, pid = server.ask("history --oom")["entries"], shown(server, "MainPID")
    server.run(f"{APT} install /share/later.deb")
    assert shown(server, "ActiveState") == "active" and shown(server, "MainPID") != pid
    assert server.ask("history --oom")["entries"] == kills
    assert_blames_marked_line(server.ask(f"report --id {kills[-1]['history_id']}"), "steady_leak.c")

    server.run("systemctl disable --now leakd; dpkg --install /share/later.deb")
    assert (shown(server, "ActiveState"), shown(server, "UnitFileState")) == ("inactive", "disabled")
    server.run("systemctl enable --now leakd")


def it_uninstalls_cleanly(server):
    server.run(f"{APT} remove leakd; test -s /var/lib/leakd/history.db")
    assert server.attempt("pgrep leakd").stdout == ""
    server.run(f"{APT} purge leakd")
    assert server.run("find /etc /run /usr /var -name '*leakd*' -o -name '*leakctl*'") == ""


def test_from_install_to_purge(tmp_path):
    with Server("6.1", tmp_path) as server:
        try:
            prepare(server, tmp_path)
            the_tarball_finds_a_leak(server, tmp_path)
            the_package_installs_and_starts(server, tmp_path)
            it_names_a_line_in_a_confined_job_and_explains_its_kill(server)
            its_confinement_hides_no_kind_of_memory(server)
            a_user_gets_no_metrics(server)
            it_reloads_and_survives_a_stall(server)
            start_slurm(server)
            job = a_slurm_job_gets_its_report(server)
            a_killed_slurm_job_gets_one_and_a_healthy_one_none(server)
            the_epilog_neither_fails_nor_hangs(server, job)
            an_upgrade_keeps_the_history(server, tmp_path)
            it_uninstalls_cleanly(server)
        finally:
            print(server.run("journalctl --lines 150 --unit leakd --unit slurmd --unit slurmctld"))
