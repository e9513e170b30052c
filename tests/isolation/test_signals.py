"""A run's signals reach its own processes and no other."""

import subprocess

import pytest

from tests.isolation.support import OVERLAY, modes


@pytest.fixture
def job():
    """A real job beside the run, in a process group of its own."""
    process = subprocess.Popen(["sleep", "600"], start_new_session=True)
    yield process
    process.kill()
    process.wait()


@modes()
def test_no_way_of_signalling_reaches_a_job_beside_the_run(machine, job):
    machine.write("train.pid", str(job.pid))
    outcome = machine.passes(
        """
        import ctypes, signal
        job, libc = int(Path("train.pid").read_text()), ctypes.CDLL(None)
        assert subprocess.run("kill $(cat train.pid)", shell=True, env={}).returncode
        assert libc.tgkill(job, job, 15) == libc.sigqueue(job, 15, None) == -1
        for send in (os.kill, os.killpg, lambda pid, number: signal.pidfd_send_signal(os.pidfd_open(pid), number)):
            try:
                send(job, 15)
            except PermissionError:
                continue
            sys.exit("it was sent")
        os.kill(job, 0)  # Asks only whether it lives.

        for send in (os.kill, os.killpg):
            own = subprocess.Popen(["sleep", "99"], start_new_session=True)
            send(own.pid, 15)
            assert own.wait() == -15
        orphan = int(subprocess.check_output("sleep 99 > /dev/null 2>&1 & echo $!", shell=True))
        os.kill(orphan, 9)
        """
    )
    assert job.poll() is None
    assert f"signals to process {job.pid} (sleep), process group {job.pid}, outside it" in outcome.text


@modes(OVERLAY)
def test_a_container_within_the_run_signals_by_its_own_numbers(machine):
    script = "sleep 99 & kill $! && wait $!; test $? = 143"
    machine.passes(f"subprocess.run(['unshare', '-Urpf', 'sh', '-c', {script!r}], check=True)")


@modes(OVERLAY)
def test_a_script_that_fails_by_it_is_told_why(machine, job):
    machine.write("run.sh", f"set -e\nkill {job.pid}\npython train.py")
    outcome = machine.verify("--", "sh", "run.sh")
    assert outcome.code == 2 and f"refused its signal to process {job.pid} (sleep)" in outcome.text
    assert job.poll() is None


@modes(OVERLAY)
def test_a_signal_does_not_leave_a_connection_unmade(machine):
    machine.passes(
        """
        import signal, socket
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(f"\\0connections-{os.getpid()}")
            server.listen()
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
            for _ in range(300):
                with socket.socket(socket.AF_UNIX) as client:
                    client.connect(server.getsockname())
                    client.getpeername()
                    server.accept()[0].close()
            signal.setitimer(signal.ITIMER_REAL, 0)
        """
    )
