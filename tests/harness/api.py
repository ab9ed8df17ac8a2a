"""leakd.v1 through a Python client that is generated from the .proto, as a dashboard's author would."""

import contextlib
import functools
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import ROOT
from harness.processes import PATIENCE, Process, wait_for

# The tests fork only to exec, and gRPC's fork handlers would write to their children's output.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
import grpc


@functools.cache
def generated() -> tuple[Any, Any]:
    """The modules of the messages and of the stub."""
    with tempfile.TemporaryDirectory() as folder:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
        outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
        subprocess.run([*protoc, *outputs, "leakd/v1/leakd.proto"], check=True)
        sys.path.insert(0, folder)
        try:
            return importlib.import_module("leakd.v1.leakd_pb2"), importlib.import_module("leakd.v1.leakd_pb2_grpc")
        finally:
            sys.path.remove(folder)


class Api:
    """`api.GetReport(pid=7)` makes the request from its keywords. A stream is given as an iterator."""

    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        self.v1, stubs = generated()
        self._stub = stubs.LeakdStub(channel)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = self.v1.DESCRIPTOR.services_by_name["Leakd"].methods_by_name[name]
        request = getattr(self.v1, method.input_type.name)
        return lambda **fields: getattr(self._stub, name)(request(**fields), timeout=PATIENCE)

    def capture(self, pid: int, seconds: float, **fields: Any) -> Any:
        return list(self.Capture(pid=pid, duration_seconds=seconds, **fields))[-1].report


def refusal(call: Callable[[], object]) -> tuple[str, str]:
    """The status code's name and the message of a call that must fail."""
    try:
        reply = call()
        if isinstance(reply, Iterator):
            reply = list(reply)
    except grpc.RpcError as error:
        return error.code().name, error.details() or ""
    raise AssertionError(f"the call was answered with: {reply}")


@contextlib.contextmanager
def connect(socket: Path) -> Iterator[Api]:
    with grpc.insecure_channel(f"unix:{socket}", [("grpc.use_local_subchannel_pool", 1)]) as channel:
        yield Api(channel)


@contextlib.contextmanager
def connect_as(socket: Path, uid: int, groups: tuple[int, ...] = ()) -> Iterator[Api]:
    """Through a relay that runs as that user, who is thus the daemon's peer."""
    socket.parent.chmod(0o711)
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, uid, uid)
        near = Path(folder, "relay")
        relay = ["socat", f"UNIX-LISTEN:{near},fork", f"UNIX-CONNECT:{socket}"]
        with Process(relay, user=uid, group=uid, extra_groups=groups), connect(near) as api:
            wait_for("the relay", near.exists, interval=0.01)
            grpc.channel_ready_future(api.channel).result(PATIENCE)
            yield api
