"""Whoever writes, and however, the run sees its own writes and the real files stay as they are."""

import os
import signal
import sqlite3
import tempfile
from pathlib import Path

import lmdb
import psutil
import pytest

from loadaudit.auditor.verify.processes import is_alive
from tests.isolation.support import BROKER, FENCE, MOUNTS, OVERLAY, USER_OVERLAY, modes, slow, snapshot, wait_until

# Too large to be copied ahead, and so behind a link in a working copy.
LARGE = b"w" * 300_000


def fill(machine, folder, count=250):
    for number in range(count):
        machine.write(f"{folder}/{number}.txt", str(number))


@modes()
def test_every_way_of_writing(machine):
    for name in ("a", "b", "c", "d", "e", "f", "g", "old/deep/h", "run/best"):
        machine.write(name, LARGE)
    fill(machine, "many")
    fill(machine, "many/more")
    fill(machine, "gone/deep")
    fill(machine, "gone")
    os.link(machine.project / "g", machine.outside / "same-as-g")
    (machine.project / "out").symlink_to(machine.outside)
    machine.write("../outside/last.pt")
    machine.write("../home/.cache/torch/hub/weights.pt", LARGE)
    machine.write("../home/.cache/torch/hub/weights.pt.lock")
    with sqlite3.connect(machine.write("many/study.db", b"")) as study:
        study.execute("create table trials(step)")
    outcome = machine.passes(
        """
        import ctypes, sqlite3
        def sh(line):
            return subprocess.run(["/bin/sh", "-ec", line], env={}, check=True, capture_output=True, text=True).stdout
        open("new", "x").close()
        with open("a", "ab") as file:
            file.write(b"!")
        assert Path("a").read_bytes()[-2:] == b"w!"
        assert sh("echo native > b; cat b") == "native\\n"
        assert ctypes.CDLL(None).truncate(b"c", ctypes.c_long(1)) == 0 and os.path.getsize("c") == 1
        os.chmod("d", 0o600), os.utime("d", (5, 5)), sh("chmod 700 many/1.txt; touch many/2.txt")
        assert (os.stat("d").st_mode & 0o777, os.stat("d").st_mtime) == (0o600, 5)
        os.link("e", "e2"), Path("e2").write_text("through a hard link"), Path("g").write_text("mine")
        os.replace("f", "b")
        assert os.path.getsize("b") == 300_000 and not os.path.exists("f")
        os.rename("old", "older"), os.rename("many", "moved")
        assert os.listdir("older/deep") == ["h"] and not os.path.exists("old")
        shutil.rmtree("run"), os.mkdir("run")
        subprocess.run(["find", "gone/deep", "-name", "1*", "-delete"], check=True)
        assert len(os.listdir("gone/deep")) == 139
        sh("rm -r gone/deep; cd gone; rm 1.txt; cd ..; rm -r gone")
        shutil.rmtree("moved/more")
        assert not os.listdir("run") and not os.path.exists("gone") and len(os.listdir("moved")) == 251
        with sqlite3.connect("moved/study.db") as study:
            study.execute("insert into trials values (1)")
            assert study.execute("select count(*) from trials").fetchone() == (1,)
        resolved = Path("out").resolve() / "n", Path(__file__).resolve().parent / "n"
        for path in ("out/last.pt", "../outside/last.pt", *resolved):
            Path(path).write_text(str(path))
            assert Path(path).read_text() == str(path)
        cache = Path("~/.cache/torch/hub").expanduser()
        assert (cache / "weights.pt").stat().st_size == 300_000
        os.close(os.open(cache / "weights.pt.lock", os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW))
        assert os.read(os.open(cache / "weights.pt", os.O_RDONLY | os.O_NOFOLLOW), 1) == b"w"
        os.replace(tempfile.mkstemp()[1], "from-tempfile"), os.rename(tempfile.mkdtemp(), "folder-from-tempfile")
        assert ctypes.CDLL(None).tmpfile()
        print("to the terminal", file=open("/dev/stderr", "w")), open(os.devnull, "w").close()
        """
    )
    [line] = [each for each in outcome.report["messages"] if each.startswith("Discarded")]
    assert "files written (" in line and "removals: a, " in line


@modes()
def test_reading_sees_plain_files_and_folders(machine):
    fill(machine, "data/train")
    fill(machine, "data")
    (machine.project / "latest").symlink_to("data")
    outcome = machine.passes(
        f"""
        import glob
        assert sum(len(files) for _, _, files in os.walk("data")) == 500
        assert len(list(Path("data").rglob("*.txt"))) == len(glob.glob("data/**/*.txt", recursive=True)) == 500
        assert [each.name for each in Path().iterdir() if each.is_symlink()] == ["latest"]
        assert len(subprocess.check_output("find data -type f", shell=True).splitlines()) == 500
        assert Path("data/train/7.txt").read_text() == "7" and os.readlink("latest") == "data"
        os.makedirs("data/train", exist_ok=True), os.makedirs(os.environ["OUTSIDE"], exist_ok=True)
        assert os.getuid() == {({OVERLAY: os.getuid(), USER_OVERLAY: 1000}).get(machine.mode, "os.getuid()")}
        """
    )
    assert "Discarded" not in outcome.text


@modes(USER_OVERLAY, FENCE)
def test_a_project_that_is_the_temporary_folder(machine):
    machine.job("assert [each.name for each in Path().rglob('*.py')] == ['job.py']\nPath('new').touch()")
    outcome = machine.verify("job.py:make", TMPDIR=str(machine.project), unchanged=False)
    assert outcome.code == 0 and os.listdir(machine.project) == ["job.py"], outcome.text


@modes(OVERLAY, USER_OVERLAY)
def test_an_overlay_makes_an_absolute_path_private(machine):
    target = machine.write("../outside/last.pt")
    outcome = machine.passes(f"Path('{target}').write_text('mine'); assert Path('{target}').read_text() == 'mine'")
    assert f"1 file written (4 B): {target}" in outcome.text


@modes(FENCE, *slow(BROKER))
@pytest.mark.parametrize(
    "change",
    [
        "subprocess.run(['/bin/sh', '-c', f'echo > {path}'], env={})",
        "os.chmod(path, 0o600)",
        "os.utime(os.open(path, os.O_RDONLY))",
        "os.setxattr(path, 'user.note', b'x')",
        "os.rename(path, 'mine')",
    ],
)
def test_the_fence_names_what_it_denies_even_if_the_error_is_swallowed(machine, change):
    target = machine.write("../outside/last.pt")
    text = machine.stops(f"path = '{target}'\ntry:\n    {change}\nexcept OSError:\n    pass")
    assert f"change {target}," in text and f"--writable {machine.outside}" in text


@modes(FENCE)
def test_the_fence_lets_readers_lock_and_open_databases_by_absolute_paths(machine):
    with sqlite3.connect(machine.outside / "rows.db") as database:
        database.execute("create table rows as select 1")
    with lmdb.open(str(machine.outside / "rows")) as database, database.begin(write=True) as rows:
        rows.put(b"key", b"value")
    machine.passes(
        """
        import filelock, lmdb, sqlite3
        outside = os.environ["OUTSIDE"]
        with filelock.FileLock(f"{outside}/cache.lock"):
            assert sqlite3.connect(f"{outside}/rows.db").execute("select * from rows").fetchall() == [(1,)]
        with lmdb.open(f"{outside}/rows") as database:
            assert database.begin().get(b"key") == b"value"
        assert lmdb.Environment(f"{outside}/rows", readonly=True).begin().get(b"key") == b"value"
        """
    )


@modes(FENCE, MOUNTS, BROKER)
def test_the_fence_holds_without_its_broker(machine):
    target = machine.write("../outside/last.pt")
    machine.job(
        f"""
        import ctypes
        ctypes.CDLL(None).prctl(1, 0, 0, 0, 0)  # Or this process would die with the keeper.
        keeper = os.getppid()
        Path("../outside/keeper/pid").write_text(str(keeper))
        while os.getppid() == keeper:
            time.sleep(0.01)
        for change in (lambda: os.chmod('{target}', 0o600), lambda: os.remove('{target}')):
            try:
                change()
            except OSError:
                pass
        """
    )
    told, before = machine.write("../outside/keeper/pid", ""), snapshot(target)
    process = machine.start("--writable", str(told.parent), "job.py:make")
    wait_until(told.read_text)
    process.send_signal(signal.SIGSTOP)  # Or it would end the run before that has tried anything.
    try:
        keeper = psutil.Process(int(told.read_text()))
        run = keeper.children()
        keeper.kill()
        wait_until(lambda: not any(map(is_alive, run)))
    finally:
        process.send_signal(signal.SIGCONT)
    text, _ = process.communicate()
    assert process.returncode == 2 and "was killed" in text
    assert snapshot(target) == before


@modes(FENCE, BROKER)
def test_no_socket_or_device_file_is_made_outside_the_working_copy(machine):
    text = machine.stops(
        f"""
        import socket
        socket.socket(socket.AF_UNIX).bind("own.sock")
        try:
            open("/dev/{machine.temporary.name}", "w")
        except PermissionError:
            socket.socket(socket.AF_UNIX).bind(os.environ["OUTSIDE"] + "/s")
        """
    )
    assert f"change {machine.outside}/s," in text


@modes(FENCE)
def test_a_path_into_the_project_follows_the_working_copy(machine):
    machine.write(
        "train.py",
        """
        import os, sys
        def batch():
            return 1
        for folder in (sys.argv[1].partition("=")[2], os.environ["OUT_PATH"], os.environ["PWD"], sys.path[0]):
            open(f"{folder}/last.pt", "w").close()
        for _ in range(9):
            batch()
        """,
    )
    project = str(machine.project)
    command = ["python", f"{project}/train.py", f"--out={project}"]
    outcome = machine.verify("--source", "train.py:batch", "--", *command, OUT_PATH=project, PWD=project)
    assert outcome.code == 0 and outcome.report["loaders"][0]["path"] == "train.py", outcome.text


@modes(USER_OVERLAY, FENCE)
def test_writable_paths_are_real(machine):
    machine.write("last.pt")
    machine.write("pyproject.toml", "[tool.loadaudit]\nwritable = ['data/cache']\n")
    machine.passes(
        """
        for path in ("last.pt", "data/cache/rows", os.environ["OUTSIDE"] + "/rows", "draft"):
            Path(path).write_text("mine")
        os.replace("draft", "data/cache/moved")
        """,
        *("--writable", "../outside"),
        unchanged=False,
    )
    kept = [path for path in machine.real.rglob("*") if path.is_file() and path.read_bytes() == b"mine"]
    assert sorted(str(each.relative_to(machine.real)) for each in kept) == [
        "outside/rows",
        "project/data/cache/moved",
        "project/data/cache/rows",
    ]


@modes(FENCE)
def test_no_isolation(machine):
    outcome = machine.passes("Path('kept').touch()", "--no-isolation", unchanged=False)
    assert (machine.project / "kept").exists() and "Discarded" not in outcome.text


@modes(USER_OVERLAY)
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_another_user_or_group_owns(machine):
    for name in (
        "shared/run/last.pt",
        "shared/run/step-1/model.pt",
        "shared/run/step-2/model.pt",
        "shared/log",
        "shared/old/deep/model.pt",
    ):
        machine.write(f"../outside/{name}")
    machine.write("out/last.pt")
    for path in (*machine.outside.rglob("*"), machine.project, *machine.project.rglob("*")):
        os.chown(path, 4321, 4321)
        path.chmod(0o777)
    machine.passes(
        """
        Path("out/last.pt").write_text("mine"), Path("new").touch()
        shared = Path(os.environ["OUTSIDE"], "shared")
        assert (shared / "run/last.pt").read_text() == "the original"
        tempfile.mkstemp(dir=shared / "run"), shutil.rmtree(shared / "run/step-1")
        subprocess.run(["rm", "-r", shared / "old"], check=True)
        os.rename(shared / "run/step-2", shared / "best")
        with open(shared / "log", "a") as log:
            log.write("!")
        assert (shared / "log").read_text() == "the original!" and os.listdir(shared / "best") == ["model.pt"]
        """
    )


@modes(USER_OVERLAY)
@pytest.mark.parametrize("point", ["data", "../home/mounted"])
def test_a_mount_beneath_the_project_or_the_home(machine, point):
    machine.write("last.pt", LARGE * 4)
    machine.write("../home/.history")
    mounted = machine.write("../outside/mounted/rows").parent
    (machine.project / point).mkdir()
    machine.prefix = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        f'mount --bind {mounted} {point} && exec "$@"',
        "sh",
        *machine.prefix,
    ]
    machine.passes(
        f"""
        assert Path("{point}/rows").read_text() == "the original"
        for path in ("{point}/rows", "draft", Path.home() / ".history"):
            Path(path).write_text("mine")
        os.replace("draft", "last.pt")
        """
    )


@modes(USER_OVERLAY, FENCE)
def test_shared_memory_works_and_a_project_in_it_is_safe(machine):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        machine.real = machine.project = Path(folder)
        machine.write("last.pt", LARGE)
        segment = f"{Path(folder).name}-segment"
        machine.passes(
            f"""
            import multiprocessing
            Path("last.pt").write_text("mine"), multiprocessing.Lock()
            open("/dev/shm/{segment}", "x").close()
            subprocess.run("echo shared > /dev/shm/{segment}", shell=True)
            assert Path("/dev/shm/{segment}").read_text() == "shared\\n"
            """
        )
        assert not os.path.exists(f"/dev/shm/{segment}")
        if machine.mode == FENCE:
            assert f"{folder}/last.pt" in machine.stops(f"os.remove('{folder}/last.pt')")


@modes(USER_OVERLAY, FENCE)
def test_the_fixture_and_what_a_test_has_open(machine):
    for name in ("log", "mapped", "folder/kept", "../outside/log"):
        machine.write(name)
    machine.pytest(
        """
        import mmap, os, tempfile
        def test_it(verify_loader):
            logs = [open(path, "a") for path in ("log", os.environ["OUTSIDE"] + "/log")]
            with open("mapped", "r+b") as file:
                mapped = mmap.mmap(file.fileno(), 0)
            folder = os.open("folder", os.O_RDONLY)
            def make():
                for log in logs:
                    print("mine", file=log, flush=True)
                mapped[:3] = b"THE"
                os.remove("kept", dir_fd=folder), tempfile.mkdtemp()
                with open("log") as log, open("mapped") as file:
                    assert (log.read(), file.read()) == ("the originalmine\\n", "THE original")
                return range(8)
            verify_loader(make)
            assert mapped[:3] == b"the"
        """,
    )
