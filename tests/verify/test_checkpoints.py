"""`verify` never costs the user a checkpoint."""

import os
import signal
import textwrap

import pytest

from tests.verify.test_robustness import wait_until

BEFORE = {"out/last.pt": b"last", "out/old/1.pt": b"one", "out/dcp/.metadata": b"meta", "notes.txt": b"notes"}
PLAIN = {
    "open": "open('out/last.pt', 'w').write(name)",
    "append and truncate": "open('out/last.pt', 'a').write(name); os.truncate('out/old/1.pt', 1)",
    "replace": "open('out/tmp', 'w').write(name); os.replace('out/tmp', 'out/last.pt')",
    "rotate, then write": (
        "os.rename('out/last.pt', f'out/{name}'); open(f'out/{name}', 'w').write(name); open('out/last.pt', 'w')"
    ),
    "rmtree": "shutil.rmtree('out'); os.makedirs(f'out/{name}'); open(f'out/{name}/a', 'w')",
    "move the folder": "shutil.move('out', name); os.mkdir('out')",
    "through links": (
        "os.symlink('last.pt', f'out/{name}'); os.link('out/old/1.pt', f'out/h{name}'); [open(f'out/{h}{name}', "
        "'w') for h in ('', 'h')]"
    ),
    "after chdir": "os.chdir('out'); pathlib.Path('last.pt').write_text(name); os.chdir('..')",
    "shell": "os.system('rm -rf out/*')",
    "another process": "subprocess.run([sys.executable, '-c', 'open(\"out/last.pt\", \"w\")'])",
    "thread": "threading.Thread(target=pathlib.Path('out/last.pt').write_text, args=(name,)).start()",
}
NATIVE = (
    "import torch, safetensors.torch, torch.distributed.checkpoint as dcp; state = {'w': torch.ones(1)}; "
    "torch.save(state, 'out/last.pt'); torch.save(state, f'out/{name}.pt'); dcp.save(state, checkpoint_id='out/dcp'); "
    "safetensors.torch.save_file(state, 'out/old/1.pt'); safetensors.torch.save_file(state, f'out/{name}.safetensors')"
)


def script(work, saving):
    for name, content in BEFORE.items():
        work.write(name, content)
    source = """
        import glob, itertools, os, pathlib, shutil, subprocess, sys, threading, time
        assert os.environ["WANDB_MODE"] == "disabled"
        numbers, seen = itertools.count(), set()
        def get_batch():
            return next(numbers)
        try:
            for step in itertools.count():
                seen.add(get_batch())
                name = f"{'real' if len(seen) > step else 'tainted'}{step}"
                if step % 4 == 3:
                    SAVING
        finally:
            open("finally", "w")
        """
    work.write("train.py", textwrap.dedent(source).replace("SAVING", saving))
    return "--replay", "--batches", "8", "--source", "train:get_batch", "--", "python", "train.py"


def assert_intact(work):
    assert {name: (work.folder / name).read_bytes() for name in BEFORE} == BEFORE
    assert not [*work.folder.rglob("*tainted*"), *work.folder.glob("finally"), *work.folder.glob(".loadaudit-vault")]


@pytest.mark.parametrize("saving", [*PLAIN.values(), NATIVE], ids=[*PLAIN, "native writers"])
def test_what_was_there_is_kept_and_nothing_tainted_stays(work, saving):
    arguments = script(work, saving)
    untouched, modified = os.stat("notes.txt"), os.stat("out/last.pt").st_mtime_ns
    outcome = work.verify(*arguments)
    assert outcome.report and outcome.report["loaders"][0]["timing"]["speedup"], outcome.text
    assert_intact(work)
    assert os.stat("notes.txt").st_ctime_ns == untouched.st_ctime_ns and os.stat("out/last.pt").st_mtime_ns == modified
    assert "Put back" in outcome.text


def test_a_script_that_would_delete_the_vault_is_stopped(work):
    outcome = work.verify(
        *script(
            work,
            "[shutil.rmtree(each) for each in sorted(os.listdir(), "
            "reverse=True) if os.path.isdir(each) and each != '.git']",
        )
    )
    assert outcome.code == 2 and "keeps the originals" in outcome.text
    (work.folder / "finally").unlink()
    assert_intact(work)


def test_a_step_is_guarded_too(work):
    checkpoint = work.write("last.pt", b"last")
    work.write("rows.py", "rows = range(9)\ndef step(batch):\n    open('last.pt', 'w').close()\n")
    assert work.verify("rows.py:rows", "--step", "rows.py:step").code == 0
    assert checkpoint.read_bytes() == b"last"


def test_importing_the_target_is_guarded_too(work):
    checkpoint = work.write("last.pt", b"last")
    work.write("rows.py", "open('last.pt', 'w').close()\nrows = range(9)\n")
    assert work.verify("rows.py:rows").code == 0
    assert checkpoint.read_bytes() == b"last"


def test_a_large_dataset_that_is_opened_for_update_is_named_and_not_copied(work):
    os.truncate(work.write("data.bin", b""), 2**31)
    outcome = work.verify(*script(work, "open('data.bin', 'r+b'); assert len(os.listdir(*glob.glob('.l*/run*'))) < 3"))
    assert outcome.code == 0 and "data.bin was opened for update" in outcome.text


def interrupt(work, number):
    process = work.start(
        "verify", *script(work, "shutil.rmtree('out'); os.mkdir('out'); open('out/last.pt', 'w'); time.sleep(99)")
    )
    wait_until(lambda: not os.path.exists("out/old") and os.path.exists("out/last.pt"))
    process.send_signal(number)
    process.communicate()
    wait_until(lambda: not work.processes())


def test_ctrl_c_puts_everything_back(work):
    interrupt(work, signal.SIGINT)
    assert_intact(work)


def test_after_a_kill_the_next_run_says_so_and_restore_recovers(work):
    interrupt(work, signal.SIGKILL)
    work.write("rows.py", "rows = [1]")
    assert "loadaudit restore" in work.verify("rows.py:rows").text
    assert work.run("restore").exit_code == 0
    assert_intact(work)
    assert work.run("restore").stdout == "Nothing to restore.\n"


def test_restore_keeps_later_work(work):
    interrupt(work, signal.SIGKILL)
    later = work.write("out/last.pt", b"trained since")
    os.utime(later, (later.stat().st_mtime + 3600,) * 2)
    result = work.run("restore")
    assert result.exit_code == 2 and "has changed since" in result.stderr
    assert later.read_bytes() == b"trained since" and (work.folder / "out/old/1.pt").read_bytes() == b"one"
