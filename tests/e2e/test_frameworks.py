"""Real PyTorch and MXNet jobs end in the right Python line, and their fixed twins are steady."""

import pytest

from checks import assert_blames_marked_line, assert_stays_unblamed, place
from harness.workloads import marked_line, python_with

pytestmark = pytest.mark.full

JOBS = [("dataloader_worker.py", "torch"), ("mxnet_queue.py", "mxnet"), ("mxnet_optimizer.py", "mxnet")]


@pytest.fixture
def start_job(start, workloads):
    """Gives the pid of the process that holds the memory, once the framework has loaded."""

    def start_job(workload, group, variant):
        job = start(*workloads.command(workload, python_with(group)), variant)
        line = job.stdout.next()
        return job.pid if line == "ready" else int(line)

    return start_job


@pytest.mark.parametrize(("workload", "group"), JOBS)
def test_finds_the_python_line(start_job, start_daemon, workload, group):
    pid = start_job(workload, group, "leaking")
    report = start_daemon().wait_for_verdict(pid, "LEAK")
    finding = report["findings"][0]
    # MXNet allocates an operator's result later, on a thread of its engine.
    line = finding["thread"]["main_thread"] if "thread" in finding else finding["line"]
    assert place(line) == marked_line(workload)


@pytest.mark.parametrize(("workload", "group"), JOBS)
def test_the_fixed_job_is_steady(start_job, start_daemon, workload, group):
    daemon = start_daemon()
    assert_stays_unblamed(daemon, [start_job(workload, group, "fixed")])


def test_finds_a_loss_that_keeps_its_graph(start, workloads, start_daemon):
    job = start(*workloads.command("loss_with_graph.py", python_with("torch")))
    assert_blames_marked_line(start_daemon().wait_for_verdict(job.pid, "LEAK"), "loss_with_graph.py")


def test_stacks_of_a_training_step_are_whole(start, workloads, daemon):
    job = start(*workloads.command("train_step.py", python_with("torch")), "small", 600)
    job.expect("ready")
    job.send()
    (record,) = daemon.capture(job.pid)["captures"]
    assert record["whole_stack_share"] >= 0.99
