"""Jobs under the sampler, and what they are known to hold."""

from pathlib import Path

from harness import BUILD
from harness.daemon import Daemon, Json
from harness.processes import Process, children, wait_for

SAMPLER = BUILD / "lib/libleakd_sampler.so"
PRELOAD = {"LD_PRELOAD": str(SAMPLER)}


def job_of(leakctl: Process) -> int:
    """The pid of the command that a `leakctl run` has started."""

    def find() -> int | None:
        ours = ("leakctl\n", "leakd-witness\n", "leakd\n")
        return next((pid for pid in children(leakctl.pid) if Path(f"/proc/{pid}/comm").read_text() not in ours), None)

    return wait_for("the job to start", find, interval=0.01)


def holders(holdings: Json) -> dict[tuple[str, int], Json]:
    """By the name of the file, and the line."""
    return {(Path(one["line"]["file"]).name, one["line"]["line"]): one for one in holdings["holders"]}


def measure_known_lines(daemon: Daemon, job: Process, source: str) -> dict[int, tuple[float, float]]:
    """For known_lines.c or .py. By line: the estimate's error and its stated standard error, as shares of the truth."""
    exact = {int(line.split()[0]): int(line.split()[1]) for line in iter(job.stdout.next, "ready")}

    looks: dict[float, Json] = {}

    def has_settled() -> bool:
        """The first new look may have begun before the job was ready."""
        if live := daemon.report(job.pid).get("sampling", {}).get("live"):
            looks[live["at_seconds"]] = live
        return len(looks) >= 3

    wait_for("new looks at the heap", has_settled, interval=0.3)
    found = holders(looks[max(looks)])
    return {
        line: (int(found[source, line]["live_bytes"]) / truth - 1, int(found[source, line]["live_error_bytes"]) / truth)
        for line, truth in exact.items()
    }
