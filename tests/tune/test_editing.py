"""Where `--apply` writes a setting, and when it only names the place."""

import pytest

from loadaudit.auditor.tune.editing import Editor
from loadaudit.rules.engine.rewrite import NotRewritable
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.tuning.program import Program
from loadaudit.runtime.origins import LIBRARY, USER, Frame

WORKERS, KEPT = {"num_workers": 6}, {"persistent_workers": True}
IMPORT = "\nfrom torch.utils.data import DataLoader\n"
HELPER = "def make(d):\n    return DataLoader(d, num_workers=1)\n"


def editor_for(made, is_factory=False):
    paths = [each.path for each in made]
    return Editor(Program(Model(Project(), Options()), paths, paths), tuple(made), paths, is_factory)


def edit(work, source, frames, settings, is_factory=False):
    """The import is put first, and taken off again."""
    path = work.write("train.py", (IMPORT + source).encode())
    editor = editor_for([Frame(str(path), line + 2, function, USER) for line, function in frames], is_factory)
    edits = editor.apply(settings)
    return (edits[0].after if edits else path.read_bytes()).decode().removeprefix(IMPORT), editor.changes


@pytest.mark.parametrize(
    ("before", "frames", "settings", "after"),
    [
        ("DataLoader(d, num_workers=2)  # two\n", [(1, "<module>")], WORKERS, "DataLoader(d, num_workers=6)  # two\n"),
        (
            "DataLoader(d, 4, True, None, None, 2)\n",
            [(1, "<module>")],
            WORKERS,
            "DataLoader(d, 4, True, None, None, 6)\n",
        ),
        (
            "wrap(DataLoader(d))\n",
            [(1, "<module>")],
            WORKERS | KEPT,
            "wrap(DataLoader(d, num_workers=6, persistent_workers=True))\n",
        ),
        (
            "x = DataLoader(\n    d,\n    num_workers=2,  # few\n)\n",
            [(1, "<module>")],
            KEPT,
            "x = DataLoader(\n    d,\n    num_workers=2,  # few\n    persistent_workers=True,\n)\n",
        ),
        ("N = 2\nDataLoader(d, num_workers=N)\n", [(2, "<module>")], WORKERS, "N = 6\nDataLoader(d, num_workers=N)\n"),
        (
            "N = 2\nDataLoader(d, num_workers=N)\nDataLoader(v, num_workers=N)\n",
            [(2, "<module>")],
            WORKERS,
            "N = 2\nDataLoader(d, num_workers=6)\nDataLoader(v, num_workers=N)\n",
        ),
        (
            "DataLoader(d, num_workers=args.j)\n",
            [(1, "<module>")],
            KEPT,
            "DataLoader(d, num_workers=args.j, persistent_workers=args.j > 0)\n",
        ),
        (
            "def make(d, jobs):\n    return DataLoader(d, num_workers=jobs)\nmake(a, 1)\nmake(b, 1)\n",
            [(2, "make"), (3, "<module>")],
            WORKERS,
            "def make(d, jobs):\n    return DataLoader(d, num_workers=jobs)\nmake(a, 6)\nmake(b, 1)\n",
        ),
        (
            "def make(d, **more):\n    return DataLoader(d, **more)\nmake(a)\nmake(b)\n",
            [(2, "make"), (3, "<module>")],
            WORKERS,
            "def make(d, **more):\n    return DataLoader(d, **more)\nmake(a, num_workers=6)\nmake(b)\n",
        ),
        (
            "def make(d):\n    return DataLoader(d, num_workers=1)\nmake(a)\nmake(b)\n",
            [(2, "make"), (3, "<module>")],
            WORKERS,
            "def make(d, num_workers=1):\n    return DataLoader(d, num_workers=num_workers)\n"
            "make(a, num_workers=6)\nmake(b)\n",
        ),
        (
            "both = dict(num_workers=1)\nDataLoader(a, **both)\nDataLoader(b, **both)\n",
            [(2, "<module>")],
            WORKERS,
            'both = dict(num_workers=1)\nDataLoader(a, **{**both, "num_workers": 6})\nDataLoader(b, **both)\n',
        ),
        (
            "both = dict(num_workers=0)\nDataLoader(a, **both)\n",
            [(2, "<module>")],
            WORKERS | KEPT,
            'both = dict(num_workers=0)\nDataLoader(a, **{**both, "num_workers": 6, "persistent_workers": True})\n',
        ),
        (
            "N = 0\nDataLoader(d, num_workers=N)\nprint(N)\n",
            [(2, "<module>")],
            WORKERS | KEPT,
            "N = 0\nDataLoader(d, num_workers=6, persistent_workers=True)\nprint(N)\n",
        ),
        (
            "Batches = DataLoader\nlog(ModelLoader(p), Batches(d))\n",
            [(2, "<module>")],
            WORKERS,
            "Batches = DataLoader\nlog(ModelLoader(p), Batches(d, num_workers=6))\n",
        ),
        (
            "def make(d, jobs):\n    d.parts = jobs\n    return DataLoader(d, num_workers=jobs)\nmake(a, 1)\n",
            [(3, "make"), (4, "<module>")],
            WORKERS,
            "def make(d, jobs):\n    d.parts = jobs\n    return DataLoader(d, num_workers=6)\nmake(a, 1)\n",
        ),
        (
            "def make(\n    d,  # rows\n):\n    return DataLoader(d)\nmake(a)\nmake(b)\n",
            [(4, "make"), (5, "<module>")],
            WORKERS,
            "def make(\n    d,  # rows\n    num_workers=0,\n):\n    return DataLoader(d, num_workers=num_workers)\n"
            "make(a, num_workers=6)\nmake(b)\n",
        ),
        (
            "def make(d, jobs=1):\n    d.parts = jobs\n    return DataLoader(d, num_workers=jobs)\nmake(a, args.j)\n",
            [(3, "make"), (4, "<module>")],
            WORKERS,
            "def make(d, jobs=1):\n    d.parts = jobs\n    return DataLoader(d, num_workers=jobs)\nmake(a, args.j)\n",
        ),
        (
            "for epoch in range(9):\n    DataLoader(d)\n",
            [(2, "<module>")],
            WORKERS,
            "for epoch in range(9):\n    DataLoader(d, num_workers=6)\n",
        ),
    ],
)
def test_the_setting_goes_to_the_call_that_decides_it_and_to_no_other_loader(work, before, frames, settings, after):
    assert edit(work, before, frames, settings)[0] == after


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (
            "p = parser(); p.add_argument('--jobs'); args = p.parse()\nDataLoader(d, num_workers=args.jobs)\n",
            "run with --jobs 6",
        ),
        ("jobs = config['data']['jobs']\nDataLoader(d, num_workers=jobs)\n", "set `config['data']['jobs']` to 6"),
        ("options = load()\nDataLoader(d, **options)\n", "set num_workers to 6 in `options`"),
        ("o = {'shuffle': True}; o.update(load())\nDataLoader(d, **o)\n", "set num_workers to 6 in `o`"),
        ("pass\nloaders = {part: DataLoader(sets[part]) for part in sets}\n", "pass num_workers=6 at train.py:4, for"),
        ("for part in sets:\n    loaders[part] = DataLoader(sets[part])\n", "pass num_workers=6 at train.py:4, for"),
    ],
)
def test_what_no_edit_can_decide_for_this_loader_alone_is_named_and_left(work, source, said):
    after, changes = edit(work, source, [(2, "<module>")], WORKERS)
    assert after == source and changes[0].startswith(said)


def test_options_that_a_helper_takes_from_a_configuration_are_not_passed_twice(work):
    source = "def make(d, **options):\n    return DataLoader(d, **options)\nmake(a, **load()['loader'])\n"
    after, changes = edit(work, source, [(2, "make"), (3, "<module>")], WORKERS)
    assert after == source and changes == ["set num_workers to 6 in `load()['loader']`, which train.py:5 passes on"]


def test_a_helper_that_another_script_uses_keeps_that_scripts_settings(work):
    common = work.write("common.py", IMPORT + HELPER)
    work.write("evaluate.py", "from common import make\nmake(stream)\n")
    train = work.write("train.py", "import common\ncommon.make(rows)\n")
    edits = editor_for([Frame(str(common), 3, "make", USER), Frame(str(train), 2, "<module>", USER)]).apply(WORKERS)
    after = {each.path: each.after.decode() for each in edits}
    assert after[str(train)].endswith("common.make(rows, num_workers=6)\n")
    assert after[str(common)].endswith(
        "def make(d, num_workers=1):\n    return DataLoader(d, num_workers=num_workers)\n"
    )


@pytest.mark.parametrize(
    ("source", "frames", "other", "is_edited"),
    [
        ("loader = DataLoader(d)\n", [(1, "<module>")], "from train import loader\n", False),
        ("if __name__ == '__main__':\n    DataLoader(d)\n", [(2, "<module>")], "import train\n", True),
        ("class Data:\n    def batches(self):\n        return DataLoader(d)\n", [(3, "batches")], "pass\n", True),
        (
            "class Data:\n    def batches(self):\n        return DataLoader(d)\n",
            [(3, "batches")],
            "from train import Data\nfit(Data())\n",
            False,
        ),
    ],
)
def test_a_call_that_another_script_reaches_is_not_edited(work, source, frames, other, is_edited):
    work.write("other.py", other)
    after, changes = edit(work, source, frames, WORKERS)
    assert (after != source) is is_edited and (is_edited or changes[0].endswith("other.py reaches the same call"))


@pytest.mark.parametrize(("call", "default"), [("make()", 6), ("make(split='val')", 1)])
def test_a_factorys_default_changes_only_where_every_caller_wants_the_tuned_loader(work, call, default):
    work.write("other.py", f"from train import make\n{call}\n")
    source = "def make(split='train', jobs={}):\n    return DataLoader(d, num_workers=jobs)\n"
    assert edit(work, source.format(1), [(2, "make")], WORKERS, is_factory=True)[0] == source.format(default)


def test_a_loader_that_a_library_makes_is_named_by_its_option():
    editor = editor_for([Frame("/env/site-packages/transformers/trainer.py", 9, "_get_dataloader", LIBRARY)])
    assert not editor.apply(WORKERS) and editor.changes == ["set dataloader_num_workers=6 in the TrainingArguments"]


@pytest.mark.parametrize(
    ("start", "word"), [(b"\xef\xbb\xbf# notes", b"caf\xc3\xa9"), (b"# coding: latin-1", b"caf\xe9")]
)
def test_the_files_own_bytes_stay(work, start, word):
    before = (
        start
        + b"\r\nfrom torch.utils.data import DataLoader\r\nDataLoader(\r\n\td,\r\n\tName('%s'), num_workers=0)\r\n"
    )
    path = work.write("train.py", before % word)
    (edited,) = editor_for([Frame(str(path), 3, "<module>", USER)]).apply(WORKERS)
    assert edited.after == (before % word).replace(b"=0", b"=6")


def test_a_file_that_libcst_would_change_elsewhere_is_refused(work):
    path = work.write("train.py", (IMPORT + "DataLoader(d)\ntry:\n    pass\nexcept OSError :\n    pass\n").encode())
    with pytest.raises(NotRewritable, match="other bytes"):
        editor_for([Frame(str(path), 3, "<module>", USER)]).apply(WORKERS)
