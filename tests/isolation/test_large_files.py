"""Reading costs nothing extra, and the scratch space has a bound."""

import contextlib
import os
import sqlite3

import lmdb
import pytest

from tests.isolation.support import FENCE, USER_OVERLAY, has_namespaces, modes

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def enlarged(path):
    with path.open("r+b") as file:
        os.posix_fallocate(file.fileno(), 0, 2**30 + 4096)
    try:
        yield
    finally:
        path.unlink()


def on_small_disk(machine, size):
    if not has_namespaces():
        pytest.skip("needs a mount of its own")
    line = f'mount -t tmpfs -o size={size} tmpfs "$TMPDIR" && exec "$@"'
    machine.prefix = ["unshare", "-Urm", "sh", "-c", line, "sh", *machine.prefix]


@modes(USER_OVERLAY, FENCE)
def test_a_memmap_is_copied_only_if_it_is_written_to_and_fits(machine):
    on_small_disk(machine, "16m")
    machine.write("tokens.bin", b"start" * 4_000_000)
    machine.sparse("holes.bin", 100 * 10**9)
    machine.sparse("labels.bin", 20 * 10**6)
    machine.write("../outside/tokens.bin", b"start" * 4_000_000)
    machine.passes(
        """
        import numpy
        for path in ("tokens.bin", "holes.bin", os.environ["OUTSIDE"] + "/tokens.bin"):
            rows = numpy.memmap(path, offset=1)
            assert bytes(rows[:4]) == b"tart" and rows.flags.writeable and rows.mode == "r+"
        rows[0] = 7
        assert rows[0] == 7
        labels = numpy.memmap("labels.bin", "u1", shape=(4000, 5000))
        labels[3000, :2] += 5
        labels[0, 0] = 9
        assert list(numpy.memmap("labels.bin", mode="r")[[0, 1, 15_000_001]]) == [9, ord("t"), 5]
        """
    )


@modes(USER_OVERLAY, FENCE)
def test_a_copy_that_cannot_fit_is_refused_by_name(machine):
    on_small_disk(machine, "16m")
    path = machine.write("rows.h5", bytes(range(250)) * 40_000)
    text = machine.stops("open('rows.h5', 'r+b')")
    assert f"{path}, and a private copy would take 10 MB" in text


@modes(USER_OVERLAY, FENCE)
def test_a_run_that_fills_the_scratch_space(machine):
    on_small_disk(machine, "16m")
    text = machine.stops("Path('last.pt').write_bytes(bytes(40 * 10**6))")
    assert "scratch space" in text and "TMPDIR" in text


@modes(USER_OVERLAY, FENCE)
def test_a_large_database_is_read_in_place_and_a_write_is_refused(machine):
    with sqlite3.connect(path := machine.write("rows.db", b"")) as database:
        database.execute("create table rows as select 1 as row")
    with enlarged(path):
        text = machine.stops(
            """
            import sqlite3
            database = sqlite3.connect("rows.db")
            assert database.execute("select * from rows").fetchall() == [(1,)]
            database.execute("insert into rows values (2)")
            """
        )
    assert f"{path}, and a private copy would take 1.07 GB" in text


@modes(FENCE)
def test_a_dataset_is_neither_copied_nor_walked(machine):
    for number in range(2400):
        machine.write(f"data/{number % 8}/{number}", "x")
    machine.passes(
        """
        assert Path("data/7/2399").read_text() == "x"
        listed = subprocess.run(["find", "-P", "."], capture_output=True).stdout
        assert len(listed.splitlines()) < 20
        """
    )


@modes(USER_OVERLAY, FENCE)
def test_a_large_lmdb_is_read_in_place_and_a_write_is_refused(machine):
    with lmdb.open(str(machine.project / "rows")) as database, database.begin(write=True) as rows:
        rows.put(b"key", b"value")
    with enlarged(machine.project / "rows/data.mdb"):
        text = machine.stops(
            """
            import lmdb
            database = lmdb.open("rows")
            assert database.begin().get(b"key") == b"value"
            database.begin(write=True)
            """
        )
    assert f"{machine.project}/rows, and a private copy would take 1.07 GB" in text
