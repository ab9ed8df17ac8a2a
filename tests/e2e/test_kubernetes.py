"""The manifests, against a real API server on loopback. There is no node, so no pod runs."""

import json
import secrets
import socket
from pathlib import Path

import pytest

from harness import BUILD, LEAKD, ROOT
from harness.daemon import run
from harness.processes import wait_for
from harness.tls import Authority

pytestmark = pytest.mark.full

PROGRAMS = BUILD / "kubernetes/bin"
POD_MONITOR_DEFINITION = Path(__file__).with_name("podmonitor_crd_double.yaml")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def kubectl(start, tmp_path):
    authority = Authority(tmp_path / "tls")
    certificate, key = authority.issue("api")
    token, port = secrets.token_hex(), free_port()
    (tmp_path / "tokens").write_text(f"{token},admin,1,system:masters\n")
    etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    with (tmp_path / "log").open("w") as log:
        addresses = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peers}"]
        addresses += [f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"]
        start(PROGRAMS / "etcd", *addresses, cwd=tmp_path, stderr=log)
        flags = [f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", f"--secure-port={port}", "--allow-privileged"]
        flags += ["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--token-auth-file=tokens"]
        flags += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", "--service-account-issuer=test"]
        flags += [f"--service-account-key-file={certificate}", f"--service-account-signing-key-file={key}"]
        # A cluster may forbid privileged pods wherever a namespace does not allow them.
        defaults = {"enforce": "restricted"}
        policy = {"apiVersion": "pod-security.admission.config.k8s.io/v1", "kind": "PodSecurityConfiguration"}
        plugins = [{"name": "PodSecurity", "configuration": policy | {"defaults": defaults}}]
        admission = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins}
        (tmp_path / "admission").write_text(json.dumps(admission))
        start(
            PROGRAMS / "kube-apiserver", *flags, "--admission-control-config-file=admission", cwd=tmp_path, stderr=log
        )

    def kubectl(*words, **options):
        access = [f"--server=https://127.0.0.1:{port}", f"--certificate-authority={authority.certificate}"]
        return run(PROGRAMS / "kubectl", *access, f"--token={token}", *words, env={"HOME": str(tmp_path)}, **options)

    wait_for("the API server", lambda: kubectl("get", "--raw=/readyz").returncode == 0, timeout=300, interval=2)
    return kubectl


def test_the_manifests_are_accepted_and_fit_together(kubectl):
    def accepted(*words, **options):
        reply = kubectl(*words, **options)
        assert (reply.returncode, reply.stderr) == (0, "")
        return reply.stdout

    def stored(kind):
        return json.loads(accepted("get", "--namespace=leakd", kind, "leakd", "--output=json"))["spec"]

    accepted("create", "--filename", POD_MONITOR_DEFINITION)
    accepted("wait", "--for=condition=established", "--filename", POD_MONITOR_DEFINITION)
    accepted("apply", "--server-side", "--validate=strict", "--kustomize", ROOT / "deploy/kubernetes")

    # What the controllers would do next.
    template = stored("daemonset")["template"]
    labels, (container,) = template["metadata"]["labels"], template["spec"]["containers"]
    pod = json.dumps(template | {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "leakd", "labels": labels}})
    for namespace in ("leakd", "default"):
        accepted("create", "serviceaccount", "default", "--namespace", namespace)
    accepted("create", "--namespace=leakd", "--filename=-", input=pod)
    assert "violates PodSecurity" in kubectl("create", "--namespace=default", "--filename=-", input=pod).stderr

    monitor, policy, (port,) = stored("podmonitor"), stored("networkpolicy"), container["ports"]
    assert monitor["selector"]["matchLabels"] == policy["podSelector"]["matchLabels"] == labels
    assert monitor["podMetricsEndpoints"][0]["port"] == policy["ingress"][0]["ports"][0]["port"] == port["name"]
    assert labels[monitor["jobLabel"]] == "leakd"
    assert f"--metrics-listen=0.0.0.0:{port['containerPort']}" in container["args"]
    assert run(LEAKD, "--check-config", *container["args"]).returncode == 0
