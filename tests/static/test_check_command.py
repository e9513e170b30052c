import json
import os
import subprocess
import sys

import pytest

from tests.support import CASES, HELD, PATCH


def test_text_shows_the_place_the_source_and_the_remedy(work):
    work.write("a.py", PATCH)
    result = work.run("check")
    assert result.exit_code == 1
    assert result.stdout.startswith("a.py:4:5: LA101 error: `torch.load` is replaced and never restored")
    assert "     4 | torch.load = fn\n       | ^^^^^^^^^^\n  fix: save the original" in result.stdout


def test_exit_codes(work):
    work.write("clean.py", "x = 1\n")
    work.write("library/__init__.py", "import dill\n")
    assert work.run("check").exit_code == 0
    assert work.run("check", "--fail-on", "note").exit_code == 1
    assert work.run("check", "--fail-on", "LA103").exit_code == 1
    assert work.run("check", "missing.py").exit_code == 2
    work.write("held.py", HELD)
    assert [work.run("check", "--fail-on", level).exit_code for level in ("warning", "error", "never")] == [1, 0, 0]


def test_select_and_ignore(work):
    work.write("a.py", PATCH + HELD)
    assert [code for *_, code in work.found("--select", "LA3")] == ["LA301"]
    assert [code for *_, code in work.found("--ignore", "generator-holds-stream")] == ["LA101"]
    result = work.run("check", "--select", "LA101,LA777")
    assert result.exit_code == 2 and "LA777" in result.stderr


def test_selecting_a_rule_shows_it_where_another_shares_the_line(work):
    work.copy_case(CASES / "static" / "worker_info_written_by_threads.py")
    assert [code for *_, code in work.found()] == ["LA104"]
    for option in (("--select", "LA101"), ("--ignore", "LA104")):
        assert [code for *_, code in work.found(*option)] == ["LA101"]


def test_a_baseline_saved_by_the_first_release_still_matches(work):
    """The baseline is `check --format json static` of release 0.1.0, on these cases without their markers."""
    work.write("pyproject.toml", "")
    work.copy_case(CASES / "static")
    baseline = CASES / "reports" / "baseline_of_static_cases.json"
    report = work.report("check", "--baseline", str(baseline), "static")
    assert report["findings"] == report["stale"] == []
    assert len(report["baselined"]) == len(json.loads(baseline.read_text())["findings"]) > 100


def test_a_file_that_was_not_analysed_is_never_clean(work):
    work.write("a.py", "def (")
    assert work.found("--select", "LA101") == [("a.py", 1, "LA001")]
    assert work.report("check", "--ignore", "LA001")["not_checked"][0]["reason"].startswith("a.py")


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        ("    torch.load = fn  # loadaudit: ignore[LA101] on purpose", []),
        ("    # loadaudit: ignore[LA101] on purpose\n    torch.load = fn", []),
        ("    torch.load = (\n        fn\n    )  # noqa: B010  # loadaudit: ignore[LA101, LA905]", []),
        ("    torch.load = fn  # loadaudit: ignore[LA301]", ["LA101", "LA002"]),
        ("    torch.load = fn  # loadaudit: ignore", ["LA101", "LA002"]),
        ("    torch.load = fn  # loadaudit: ignore[LA1]", ["LA101", "LA002"]),
        ("    torch.load = '# loadaudit: ignore[LA101]'", ["LA101"]),
        ("    pass  # loadaudit: ignore[LA777]", ["LA002"]),
    ],
)
def test_suppressions(work, body, codes):
    work.write("a.py", f"import torch\ndef install(fn):\n{body}\n")
    assert [code for *_, code in work.found()] == codes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_as_any_editor_saves_them(work, encoding):
    work.write("pyproject.toml", '[tool.loadaudit]\r\nignore = ["LA101"]  # é\r\n'.encode(encoding))
    work.write("a.py", PATCH)
    assert work.found() == []
    assert work.found("--select", "LA101")


def test_the_nearest_settings_win(work):
    work.write("pyproject.toml", '[tool.loadaudit]\nignore = ["LA101"]\nper-file-ignores = {"old/*" = ["LA301"]}')
    work.write("plain/pyproject.toml", "[tool.other]\n")
    work.write("strict/pyproject.toml", "[tool.loadaudit]\n")
    for name in ("plain/a.py", "strict/a.py"):
        work.write(name, PATCH)
    work.write("old/a.py", HELD)
    assert work.found() == [("strict/a.py", 4, "LA101")]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("colour = 1", "colour"),
        ('ignore = ["LA777"]', "LA777"),
        ('exclude = "a"', "exclude"),
        ("batches = [", "pyproject"),
    ],
)
def test_a_bad_setting_is_named(work, line, named):
    work.write("pyproject.toml", f"[tool.loadaudit]\n{line}\n")
    result = work.run("check")
    assert result.exit_code == 2 and named in result.stderr


def test_guarded_packages_and_openers(work):
    work.write("a.py", "import numpy, store\nnumpy.load = print\ndef rows(key):\n    yield from store.fetch(key)\n")
    assert work.found() == []
    work.write("pyproject.toml", '[tool.loadaudit]\nguarded-packages = ["numpy"]\nopeners = ["store.fetch"]\n')
    assert [code for *_, code in work.found()] == ["LA101", "LA301"]


def test_discovery(work):
    work.write(".gitignore", "build/\n*_gen.py\n")
    work.write("src/.gitignore", "!kept_gen.py\n")
    work.write("pyproject.toml", '[tool.loadaudit]\nexclude = ["vendor"]\n')
    work.write("env/pyvenv.cfg", "")
    for name in ("build/a.py", "src/a_gen.py", "src/kept_gen.py", "src/vendor/a.py", "env/a.py"):
        work.write(name, PATCH)
    assert [path for path, *_ in work.found()] == [path for path, *_ in work.found("src")] == ["src/kept_gen.py"]
    assert work.found("build") and work.found("src/vendor/a.py")
    assert work.found("--force-exclude", "src/vendor/a.py") == []


def imported_by_check(*paths):
    code = (
        "import sys\nfrom loadaudit.auditor.cli import main\ntry: main()\nfinally: print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "check", "--no-cache", *paths], capture_output=True, text=True, check=False
    )
    return set(done.stderr.split())


def test_imports_neither_torch_nor_the_code_and_libcst_only_for_a_candidate(work):
    work.write(
        "quiet.py", "import torch\nopen('ran', 'w')\ndef rows(path):\n    with open(path) as f:\n        yield from f\n"
    )
    work.write("patch.py", PATCH)
    assert not imported_by_check("quiet.py") & {"libcst", "torch", "rich", "psutil", "jinja2"}
    assert imported_by_check("patch.py") & {"libcst", "torch"} == {"libcst"}
    assert not os.path.exists("ran")


def test_a_large_run_gives_the_same_findings_on_several_cores(work):
    for number in range(12):
        work.write(f"m{number:02}.py", PATCH + "".join(f"def f{n}(x):\n    return x + {n}\n" for n in range(3000)))
    process = work.start("check", "--no-cache")
    assert process.communicate()[0].count("LA101") == 12


class TestCache:
    def test_editing_a_dependency_refreshes_it(self, work):
        work.write("errors.py", "class Odd: pass\n")
        work.write("a.py", "from errors import Odd\nOdd()\n")
        assert work.found("a.py") == []
        work.write("errors.py", "class Odd(KeyError): pass\n")
        assert work.found("a.py") == [("a.py", 2, "LA201")]

    def test_a_new_caller_refreshes_it(self, work):
        work.write("tools.py", "def wrap(cls, fn):\n    cls.__iter__ = fn\n")
        assert work.found("tools.py") == []
        work.write("a.py", "import torch, tools\ntools.wrap(torch.utils.data.DataLoader, print)\n")
        assert work.found("tools.py") == [("tools.py", 2, "LA101")]

    def test_is_used_and_damage_changes_nothing(self, work):
        work.write("a.py", PATCH)
        first = work.report("check")
        (entry,) = [path for path in (work.folder / ".loadaudit_cache").iterdir() if path.name != ".gitignore"]
        whole, stamp = entry.read_bytes(), entry.stat().st_ino
        assert work.report("check") == first and entry.stat().st_ino == stamp
        for damaged in (b"", whole[:-9], whole.replace(b"LA101", b"LA102"), os.urandom(99)):
            entry.write_bytes(damaged)
            assert work.report("check") == first

    def test_one_that_cannot_be_written_changes_nothing(self, work):
        work.write(".loadaudit_cache", "a file in its place")
        work.write("a.py", PATCH)
        assert work.found() == [("a.py", 4, "LA101")]

    def test_concurrent_runs_agree(self, work):
        for number in range(20):
            work.write(f"m{number}.py", PATCH)
        outputs = {process.communicate()[0] for process in [work.start("check") for _ in range(4)]}
        assert len(outputs) == 1 and outputs.pop().count("LA101") == 20
