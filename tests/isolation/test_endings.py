"""Kills, other runs in the same folder, and machines on which nothing can hold the promise."""

import os
import signal
import sys

import psutil
import pytest

from loadaudit.auditor.verify.isolation import seatbelt
from tests.isolation.support import BROKER, FENCE, OVERLAY, USER_OVERLAY, WITHOUT, modes, snapshot, wait_until

pytestmark = pytest.mark.slow

WAITS = """
    Path("last.pt").write_text("mine")
    subprocess.Popen(["sleep", "99"], env={}, start_new_session=True)
    Path("../outside/started").touch()
    time.sleep(99)
    """


def start_waiting(machine):
    machine.write("last.pt")
    machine.write("../outside/kept")
    machine.job(WAITS)
    before, process = snapshot(machine.project), machine.start("--writable", "../outside", "job.py:make")
    wait_until((machine.outside / "started").exists)
    return before, process, psutil.Process(process.pid).children(recursive=True)


def have_ended(processes):
    return not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)


def patched(machine, source):
    machine.command = [sys.executable, "-c", f"{source}\nfrom loadaudit.auditor.cli import main\nmain()"]


@modes()
def test_a_killed_loadaudit_leaves_no_process_no_scratch_and_no_change(machine):
    before, process, family = start_waiting(machine)
    process.kill()
    process.communicate()
    wait_until(lambda: have_ended(family))
    assert not list(machine.temporary.iterdir()) and snapshot(machine.project) == before
    assert (machine.outside / "kept").exists()


@modes(OVERLAY)
def test_the_next_run_clears_what_a_killed_one_left(machine):
    before, process, family = start_waiting(machine)
    for each in family:
        each.send_signal(signal.SIGSTOP)
    for each in (process, *reversed(family)):
        each.kill()
    process.communicate()
    wait_until(lambda: have_ended(family))
    assert list(machine.temporary.iterdir()) and snapshot(machine.project) == before
    machine.passes("pass")


@modes(USER_OVERLAY, FENCE)
def test_ranks_under_a_launcher_share_memory_but_no_file(machine):
    name = f"/dev/shm/{machine.temporary.name}"
    machine.write(
        "train.py",
        f"""
        import os, pathlib, time
        rank = os.environ["OMPI_COMM_WORLD_RANK"]
        def meet(place):
            pathlib.Path(place + rank).touch()
            while not os.path.exists(place + str(1 - int(rank))):
                time.sleep(0.01)
        def batch():
            return 1
        with open("train.lock", "x") as lock:
            lock.write(rank)
        meet("../outside/started"), meet("{name}")
        pathlib.Path("{name}" + str(1 - int(rank))).write_text("from the other rank")
        meet("../outside/written")
        assert pathlib.Path("train.lock").read_text() == rank
        for _ in range(9):
            batch()
        """,
    )
    before, words = (
        snapshot(machine.project),
        ["--writable", "../outside", "--source", "train.py:batch", "--", "python"],
    )
    ranks = [
        machine.start(*words, "train.py", report=f"{rank}.json", OMPI_COMM_WORLD_SIZE="2", OMPI_COMM_WORLD_RANK=rank)
        for rank in "01"
    ]
    for rank, process in enumerate(ranks):
        text, _ = process.communicate()
        assert process.returncode == 0 and (machine.beside / f"{rank}.json").exists(), text
    assert snapshot(machine.project) == before and not os.path.exists(name + "0")


@modes(BROKER)
def test_where_nothing_holds_nothing_runs(machine):
    machine.prefix = [*machine.prefix, *WITHOUT, "ptrace", "--"]
    text = machine.stops("Path('ran').touch()")
    for cause in ("user namespaces are not allowed", "Landlock is not available", "seccomp listener", "ptrace"):
        assert cause in text
    assert "--no-isolation" in text and "not implemented" not in text


@modes(FENCE)
def test_a_fence_that_lets_a_trial_write_through_is_not_used(machine):
    source = "from loadaudit.auditor.verify.isolation import landlock, views\n"
    patched(machine, source + "landlock.restrict = lambda *paths, **more: None\nviews.FencedByBroker = views.Fenced")
    assert "trial write" in machine.stops("Path('ran').touch()")


@modes(FENCE)
def test_without_a_broker_as_on_macos_python_writes_still_work(machine):
    patched(machine, "from loadaudit.auditor.verify.isolation.fenced import Fenced\nFenced.watched = None")
    machine.write("last.pt", bytes(300_000))
    for number in range(250):
        machine.write(f"out/{number}")
    machine.passes(
        """
        Path("last.pt").write_text("mine"), Path("out/new").touch(), os.rename("out/1", "out/one")
        shutil.rmtree("out")
        assert Path("last.pt").read_text() == "mine" and not os.path.exists("out")
        """
    )
    assert f"{machine.outside}/new," in machine.stops("Path(os.environ['OUTSIDE'], 'new').touch()")


@modes(FENCE)
def test_without_a_broker_as_on_macos_python_sockets_are_refused_and_the_rest_is_declared(machine, redis, web):
    patched(machine, "from loadaudit.auditor.verify.isolation.fenced import Fenced\nFenced.watched = None")
    outcome = machine.passes(
        f"""
        import contextlib, socket, urllib.request
        urllib.request.urlopen("{web.url}/rows").close()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", {redis.port})) as line:
            line.sendall(b"FLUSHALL\\r\\n"), line.recv(9)
        """
    )
    assert redis.client.llen("jobs") == 1000 and redis.address in outcome.text
    assert "Native clients and other programs were not" in outcome.text


def test_a_path_stays_text_in_the_macos_profile():
    assert '(subpath "/a \\") (allow \\\\")' in seatbelt.profile(['/a ") (allow \\'])
