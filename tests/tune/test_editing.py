"""Where `--apply` writes a setting, and when it only names the place."""

import textwrap

import pytest

from loadaudit.auditor.tune.editing import Editor
from loadaudit.runtime.origins import LIBRARY, USER, Frame

WORKERS, KEPT = {"num_workers": 6}, {"persistent_workers": True}


def edit(work, source, frames, settings):
    path = str(work.write("train.py", source))
    editor = Editor(tuple(Frame(path, line, function, USER) for line, function in frames), [])
    editor.apply(settings)
    return editor.files[path].after(), editor.changes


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
    ],
)
def test_the_setting_goes_to_the_call_that_decides_it_and_to_no_other_loader(work, before, frames, settings, after):
    assert edit(work, before, frames, settings)[0].decode() == after


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("parser.add_argument('-j', '--jobs', type=int)\nDataLoader(d, num_workers=args.jobs)\n", "run with --jobs 6"),
        ("jobs = config['data']['jobs']\nDataLoader(d, num_workers=jobs)\n", "set `config['data']['jobs']` to 6"),
        ("options = load()\nDataLoader(d, **options)\n", "set num_workers to 6 in `options`"),
    ],
)
def test_a_flag_or_a_configuration_is_named_and_not_hard_coded(work, source, said):
    after, changes = edit(work, source, [(2, "<module>")], WORKERS)
    assert after.decode() == textwrap.dedent(source) and changes[0].startswith(said)


def test_a_loader_that_a_library_makes_is_named_by_its_option():
    editor = Editor((Frame("/env/site-packages/transformers/trainer.py", 9, "_get_dataloader", LIBRARY),), [])
    editor.apply(WORKERS)
    assert editor.changes == ["set dataloader_num_workers=6 in the TrainingArguments"] and not editor.files


def test_the_files_own_bytes_stay(work):
    before = b"\xef\xbb\xbf# caf\xc3\xa9\r\nDataLoader(\r\n\td,\r\n)\r\n"
    assert edit(work, before, [(2, "<module>")], WORKERS)[0] == before.replace(b"d,\r\n", b"d,\r\n\tnum_workers=6,\r\n")
