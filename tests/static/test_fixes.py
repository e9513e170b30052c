import ast
import os
import textwrap

import pytest

from tests.support import CASES, HELD

FIXED = "def lines(path):\n    with open(path) as stream:\n        yield from stream\n"


def test_a_restore_moves_into_finally(work):
    before = """\
        import torch

        def work(fn):
            a, b = torch.load, torch.save
            torch.load = fn
            torch.save = fn  # both
            # the work
            result = fn('''
          text''')
            torch.load = a
            torch.save = b
            return result
        """
    path = work.write("a.py", textwrap.dedent(before).encode())
    assert work.run("check", "--fix").exit_code == 0
    assert path.read_text().split("# both\n")[1] == (
        "    try:\n        # the work\n        result = fn('''\n  text''')\n"
        "    finally:\n        torch.load = a\n        torch.save = b\n    return result\n"
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: ("# coding: latin-1\n# é\n" + text.replace("    ", "\t")).encode("latin-1"),
        lambda text: text.rstrip().encode(),
    ],
)
def test_every_other_byte_and_the_mode_are_kept(work, saved):
    path = work.write("a.py", saved("x  =  1 ;\n" + HELD))
    path.chmod(0o750)
    work.run("check", "--fix")
    assert path.read_bytes() == saved("x  =  1 ;\n" + FIXED)
    assert path.stat().st_mode & 0o777 == 0o750


def test_comments_survive(work):
    path = work.write("a.py", HELD.replace("(path)\n", "(path)  # one\n").replace(".close()", ".close()  # two"))
    work.run("check", "--fix")
    assert "# one" in path.read_text() and "# two" in path.read_text() and "with open" in path.read_text()


def test_diff_changes_nothing(work):
    path = work.write("a.py", HELD)
    result = work.run("check", "--diff")
    assert result.exit_code == 1 and "+    with open(path) as stream:\n" in result.stdout
    assert path.read_text() == HELD


def test_raise_needs_unsafe_fixes(work):
    path = work.write("a.py", "def check(x):\n    if x: ValueError(x)\n    UserWarning(x)\n")
    work.run("check", "--fix")
    assert "raise" not in path.read_text()
    work.run("check", "--fix", "--unsafe-fixes")
    assert path.read_text() == "def check(x):\n    if x: raise ValueError(x)\n    UserWarning(x)\n"


@pytest.mark.parametrize(
    "text",
    [
        "def lines(streams):\n    for stream in streams:\n        yield from stream\n        stream.close()\n",
        HELD.replace("open(path)", "open(path)  # loadaudit: ignore[LA301]"),
        HELD + "    print(stream.name)\n",
    ],
)
def test_leaves_alone_upstream_suppressed_and_entangled_streams(work, text):
    path = work.write("a.py", text)
    work.run("check", "--fix", "--unsafe-fixes")
    assert path.read_text() == text


def test_a_file_that_does_not_round_trip_is_left_with_a_message(work):
    text = HELD + "try:\n    pass\nexcept OSError :\n    pass\n"
    path = work.write("a.py", text)
    assert "a.py was not fixed" in work.run("check", "--fix").stdout
    assert path.read_text() == text


def test_a_link_stays_a_link(work):
    target = work.write("real/a.txt", HELD)
    (work.folder / "a.py").symlink_to(target)
    work.run("check", "--fix")
    assert (work.folder / "a.py").is_symlink() and target.read_text() == FIXED


def test_fixing_all_the_cases_is_valid_idempotent_and_adds_no_finding(work):
    work.copy_case(CASES / "static")
    before = work.report("check")["findings"]
    work.run("check", "--fix", "--unsafe-fixes")
    files = {path: path.read_bytes() for path in work.folder.rglob("*.py")}
    after = work.report("check")["findings"]
    assert len(after) == sum(not each["fix"] for each in before) < len(before) - 15
    assert all(ast.parse(data) for data in files.values())
    work.run("check", "--fix", "--unsafe-fixes")
    assert files == {path: path.read_bytes() for path in files}


LAZY = [
    "archive = tarfile.open(path)\nfor entry in archive:\n    member = archive.extractfile(entry)\n    yield member",
    "archive = tarfile.open(path)\nfor entry in archive:\n    yield archive.extractfile(entry)\narchive.close()",
    "stream = open(path, 'rb')\npicture = Image.open(stream)\nyield picture.size, picture",
    "store = h5py.File(path)\nfor key in store:\n    yield store[key]",
    "archive = zipfile.ZipFile(path)\nfor name in archive.namelist():\n    yield lambda: archive.read(name)",
    "stream = open(path)\nkeep(stream)\nyield stream.readline()",
    "stream = open(path)\nlater.rows = (line for line in stream)\nyield stream.readline()",
    "stream = open(path)\nyield 1\ndef more():\n    return stream.read()\nyield more",
    "scratch = tempfile.NamedTemporaryFile()\nyield scratch.name\nscratch.close()",
]
PLAIN = [
    "stream = open(path)\nfor line in stream:\n    text = line.strip()\n    yield parse(text)",
    "stream = open(path)\nrows = csv.reader(stream)\nnext(rows)\nyield from enumerate(rows)\nstream.close()",
    "archive = zipfile.ZipFile(path)\nfor name in archive.namelist():\n    yield archive.read(name)",
    "stream = open(path, 'rb')\nwhile block := stream.read(64):\n    yield block",
]


@pytest.mark.parametrize("body", LAZY + PLAIN)
def test_a_with_is_safe_only_where_nothing_can_still_need_the_stream(work, body):
    imports = "import csv, h5py, tarfile, tempfile, zipfile\nfrom PIL import Image\n"
    work.write("a.py", f"{imports}def items(path):\n{textwrap.indent(body, '    ')}\n")
    fixes = [each["fix"] for each in work.report("check")["findings"]]
    assert fixes == ["safe"] if body in PLAIN else "safe" not in fixes


@pytest.mark.parametrize(
    ("between", "fix"),
    [
        ("work()", "safe"),
        ("for each in work():\n    if each: break", "safe"),
        ("if work(): return", "unsafe"),
        ("if work(): continue", "unsafe"),
        ("yield work()", "unsafe"),
    ],
)
def test_a_finally_is_safe_only_where_every_path_meant_to_restore(work, between, fix):
    body = textwrap.indent(f"stock = torch.load\ntorch.load = fn\n{between}\ntorch.load = stock", " " * 8)
    work.write("a.py", f"import torch\ndef run(fns, work):\n    for fn in fns:\n{body}\n")
    assert [each["fix"] for each in work.report("check")["findings"]] == [fix]


@pytest.mark.parametrize("case", sorted((CASES / "fixes").glob("*.py")), ids=lambda path: path.stem)
def test_working_scripts_are_changed_only_where_that_is_safe(work, case):
    path = work.write(case.name, case.read_bytes())
    work.run("check", "--fix")
    assert (path.read_bytes() != case.read_bytes()) == case.name.startswith("must_fix")


def test_hard_links_stay_linked(work):
    path = work.write("a.py", HELD)
    os.link(path, work.folder / "twin.txt")
    work.run("check", "--fix")
    assert (work.folder / "twin.txt").read_text() == FIXED and path.stat().st_nlink == 2


def test_the_owner_is_kept(work):
    path = work.write("a.py", HELD)
    try:
        os.chown(path, 1234, 5678)
    except OSError:
        pytest.skip("only root can give a file away")
    work.run("check", "--fix")
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == (FIXED, 1234, 5678)


def test_a_diff_escapes_the_name_of_a_file(work):
    work.write("a\n::error::\x1b[2J.py", HELD)
    assert work.run("check", "--diff").stdout.startswith("--- a\\n::error::\\x1b[2J.py\n+++ a\\n")
