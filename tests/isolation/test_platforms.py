"""The platforms where users train, each played by the property that matters, in namespaces of the test's own."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from loadaudit.auditor.system import mounts
from loadaudit.auditor.verify.isolation import linux, scratch
from tests.isolation import servers
from tests.isolation.support import BROKER, FENCE, MOUNTS, OVERLAY, USER_OVERLAY, WITHOUT, modes, slow

pytestmark = pytest.mark.slow

# A file system that is two overlays deep cannot be a lower layer, just as Lustre and GPFS cannot.
PARALLEL = """
mount -t tmpfs layers {layers} && cd {layers} && mkdir upper1 work1 middle upper2 work2
mount -t overlay one -o lowerdir={folder},upperdir=upper1,workdir=work1,userxattr middle
mount -t overlay two -o lowerdir=middle,upperdir=upper2,workdir=work2,userxattr {folder}
cd {project}
"""
# A FUSE mount that nobody serves. Only the shell holds its connection, so its end frees whatever still waits.
HUNG = """
exec 3<> /dev/fuse
mount --internal-only --no-canonicalize --no-mtab -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung {folder}
"""
APPENDS = """
with open("log.txt", "a") as log:
    log.write("!")
assert Path("log.txt").read_text() == "the original!"
"""


def after(machine, setup, check="true"):
    """Runs `setup` in a new mount namespace, then the machine's command, and then `check`."""
    script = f'{setup}\n"$@" 3>&-\n{check}'
    machine.prefix = ["unshare", "-Urm", "sh", "-ec", script, "sh", *machine.prefix]


def on_parallel_file_system(machine, folder):
    (layers := machine.beside / "layers").mkdir()
    setup = PARALLEL.format(layers=layers, folder=folder, project=machine.project)
    after(machine, setup, check=f'test -z "$(ls -A {layers}/upper2)"')


@modes(USER_OVERLAY)
@pytest.mark.parametrize("lacking", [[], ["landlock"], ["landlock", "mount_setattr"]], ids=str)
def test_a_project_on_a_parallel_file_system(machine, lacking):
    machine.write("log.txt")
    machine.prefix = [*machine.prefix, *WITHOUT, *lacking, "--"]
    on_parallel_file_system(machine, machine.project)
    fenced_by_mounts = f"assert bool(os.statvfs('{machine.project}').f_flag & os.ST_RDONLY) == {bool(lacking)}"
    machine.passes(APPENDS + fenced_by_mounts)


@modes(USER_OVERLAY, *slow(FENCE))
@pytest.mark.parametrize("variable", ["HF_HOME", "GIVEN_IN_THE_CODE"])
def test_a_cache_on_a_parallel_file_system_is_read_under_its_lock(machine, variable):
    machine.write("../outside/rows.arrow")
    on_parallel_file_system(machine, machine.outside)
    source = f"""
        import filelock
        cache = Path(os.environ["{variable}"])
        with filelock.FileLock(cache / "rows.lock"):
            assert (cache / "rows.arrow").read_text() == "the original"
        """
    machine.passes(source, **{variable: str(machine.outside)})


@pytest.mark.parametrize(
    ("machine", "place"),
    [(USER_OVERLAY, "../hung"), pytest.param(MOUNTS, "archive", marks=pytest.mark.slow)],
    indirect=["machine"],
)
def test_a_hung_mount_that_the_run_does_not_use(machine, place):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("needs /dev/fuse")
    machine.write("log.txt")
    (machine.project / place).mkdir()
    after(machine, HUNG.format(folder=(machine.project / place).resolve()))
    machine.passes(APPENDS, "--timeout", "10")


@modes(OVERLAY, USER_OVERLAY)
def test_shared_memory_is_a_tmpfs_as_glibc_before_2_34_demands(machine):
    machine.passes("assert subprocess.check_output(['stat', '-f', '-c', '%T', '/dev/shm']) == b'tmpfs\\n'")


@pytest.mark.parametrize(
    ("machine", "size"), [(OVERLAY, 100), (USER_OVERLAY, 200_000), (FENCE, 100), (BROKER, 100)], indirect=["machine"]
)
def test_a_gpus_lasting_file_in_shared_memory_gets_a_stand_in(machine, size):
    """ROCm keeps a mutex in each, and sets its mode and size whenever it starts."""
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as mutex:
        mutex.write(b"r" * size)
        before = os.stat(mutex.name)
        machine.passes(
            f"""
            import mmap
            descriptor = os.open("{mutex.name}", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
            os.fchmod(descriptor, 0o666), os.ftruncate(descriptor, {size})
            mmap.mmap(descriptor, 0)[:1] = b"w"
            assert os.read(os.open("{mutex.name}", os.O_RDWR), 2) == b"wr"
            """
        )
        assert Path(mutex.name).read_bytes() == b"r" * size and os.stat(mutex.name).st_mode == before.st_mode


@modes(OVERLAY)
@pytest.mark.parametrize("lacking", [[], ["landlock"]], ids=str)
def test_a_pod_keeps_its_right_to_lock_memory(machine, lacking):
    if not linux.has_capability(linux.CAP_IPC_LOCK) or Path("/proc/self/uid_map").read_text().split()[2] == "1":
        pytest.skip("needs CAP_IPC_LOCK")
    dropped = "-sys_admin,-sys_resource"
    pod = ["prlimit", "--memlock=65536", "setpriv", f"--bounding-set={dropped}", f"--inh-caps={dropped}"]
    machine.prefix = [*pod, *WITHOUT, *lacking, "--"]
    machine.write("log.txt")
    locks = "import ctypes\nassert not ctypes.CDLL(None).mlock(ctypes.create_string_buffer(2**22), 2**22)"
    machine.passes(APPENDS + locks)


@modes(USER_OVERLAY, FENCE)
def test_a_temporary_folder_in_which_nothing_may_be_executed(machine):
    machine.write("tool.sh", "#!/bin/sh\necho ran").chmod(0o755)
    after(machine, f"mount -t tmpfs -o noexec temporary {machine.temporary}")
    machine.passes("assert subprocess.check_output('./tool.sh') == b'ran\\n'\ntempfile.mkstemp()")


@pytest.mark.parametrize(("kind", "is_used"), [("ext4", True), ("nfs4", False), ("lustre", False), ("fuse.x", False)])
def test_scratch_space_is_kept_off_the_network(tmp_path, monkeypatch, kind, is_used):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(mounts, "table", lambda: {str(tmp_path): mounts.Mount(str(tmp_path), kind)})
    assert (scratch.choose_parent() == str(tmp_path)) is is_used


@modes(USER_OVERLAY)
def test_clean_up_stops_at_a_view_that_is_still_mounted(machine):
    machine.write("../outside/last.pt")
    source = f"""
import subprocess, sys
from loadaudit.auditor.verify.isolation.scratch import VIEW, Scratch
scratch = Scratch(sys.argv[1])
subprocess.run(["mount", "--bind", "{machine.outside}", scratch.folder(VIEW)], check=True)
scratch.remove()
Scratch(sys.argv[1]).remove()  # This also clears what seems abandoned.
"""
    subprocess.run(["unshare", "-Urm", sys.executable, "-c", source, machine.beside], check=True)
    assert (machine.outside / "last.pt").read_text() == "the original"


@modes(OVERLAY)
def test_gvisor(machine):
    """Its writes never reach the host, so the files are compared inside it."""
    sandbox = [servers.program("runsc"), "--network=none", "--ignore-cgroups", "do", "--cwd", str(machine.project)]
    if subprocess.run([*sandbox, "true"], check=False, capture_output=True).returncode:
        pytest.skip("gVisor does not start here")
    machine.write("log.txt")
    machine.job(
        APPENDS
        + """
import socket
with socket.create_server(("127.0.0.1", 0)) as own:
    socket.create_connection(own.getsockname()).close()
assert subprocess.run(["redis-cli", "-h", "127.0.0.1", "set", "changed", "1"]).returncode
assert subprocess.run(f"kill {os.environ['SERVER']}", shell=True).returncode
"""
    )
    script = f"""
        {servers.program("redis-server")} --bind 127.0.0.1 --save '' > /dev/null &
        export SERVER=$!
        until redis-cli -h 127.0.0.1 ping; do sleep 0.1; done
        {shlex.join(machine.command)} verify --timeout 200 job.py:make
        echo "exit $?, $(cat log.txt), $(redis-cli -h 127.0.0.1 dbsize) keys"
        """
    done = subprocess.run([*sandbox, "sh", "-c", script], check=False, capture_output=True, text=True, timeout=400)
    assert "exit 0, the original, 0 keys" in done.stdout, done.stdout + done.stderr
    assert "127.0.0.1:6379" in done.stdout


TWO_MACHINES = """
ip link set lo up
unshare -n sleep 600 & other=$!
trap 'kill $other $server' EXIT
until [ "$(readlink /proc/$other/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
there() { nsenter --target $other --net "$@"; }
ip link add wire type veth peer name wire netns $other
ip address add 192.0.2.1/24 dev wire && ip link set wire up
there sh -ec 'ip link set lo up && ip address add 192.0.2.2/24 dev wire && ip link set wire up'
redis-server --bind 192.0.2.1 --protected-mode no --save '' > /dev/null & server=$!
export GLOO_SOCKET_IFNAME=wire
meet="--nnodes 2 --nproc-per-node 1 --rdzv-backend c10d --rdzv-endpoint 192.0.2.1:29400"
NODE=0 "$@" -- torchrun $meet --local-addr 192.0.2.1 --rdzv-conf is_host=1 train.py & first=$!
NODE=1 there "$@" -- torchrun $meet --local-addr 192.0.2.2 --rdzv-conf is_host=0 train.py
wait $first
echo "$(redis-cli -h 192.0.2.1 dbsize) keys"
"""
TRAINING = """
import contextlib, os, socket, time, torch, torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

class Slow(DistributedSampler):
    def __iter__(self):
        for index in super().__iter__():
            time.sleep(0.005 * int(os.environ["NODE"]))
            yield index

dist.init_process_group("gloo")
with contextlib.suppress(OSError), socket.create_connection(("192.0.2.1", 6379)) as line:
    line.sendall(b"SET changed 1\\r\\n")
rows, weight = list(range(2000)), torch.nn.Parameter(torch.ones(1))
for batch in DataLoader(rows, batch_size=4, sampler=Slow(rows)):
    (weight * batch.sum()).backward()
    dist.all_reduce(weight.grad)
"""


@modes(USER_OVERLAY)
@pytest.mark.exhaustive
def test_two_machines_of_which_the_first_is_done_first(machine):
    """Their ranks need no option, and yet a server on the other machine is refused."""
    servers.program("ip"), servers.program("redis-server")
    machine.write("train.py", TRAINING)
    machine.prefix = ["unshare", "-Urn", "sh", "-ec", TWO_MACHINES, "sh", *machine.prefix]
    outcome = machine.verify("--timeout", "200", "--batches", "20")
    assert outcome.code == 0 and outcome.text.endswith("0 keys\n"), outcome.text
    assert outcome.text.count("192.0.2.1:6379") == 2 and "29400" not in outcome.text
