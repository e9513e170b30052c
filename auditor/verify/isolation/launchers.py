"""Tell the commands whose work happens where no view reaches. No host name is ever looked up."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shlex
import shutil
from collections.abc import Sequence

from loadaudit.runtime.isolation.state import Denied

_SCHEDULERS = {"srun", "sbatch", "salloc", "qsub", "qrsh", "bsub", "jsrun", "aprun", "ibrun", "pdsh", "systemd-run"}
_MPI = re.compile(r"(mpirun|mpiexec|orterun|prterun|horovodrun)([._].*)?$")
_SERVICES = {
    "docker": {"run", "exec", "start", "up"},
    "podman": {"run", "exec", "start"},
    "kubectl": {"run", "exec", "apply", "create"},
    "ray": {"submit", "exec"},
    "sky": {"launch", "exec"},
}
_WRAPPERS = {"env", "nice", "nohup", "time", "timeout", "stdbuf", "taskset", "numactl", "exec", "uv", "conda", "poetry"}
_HOST_LISTS = {"H", "host", "hosts"}
_HOST_FILES = {"hostfile", "machinefile", "default-hostfile", "f"}
_DEEPSPEED_HOSTS = "/job/hostfile"
_NODE_COUNTS = ("SLURM_JOB_NUM_NODES", "PBS_NUM_NODES")
_TRAINING = re.compile(r"\b(python[\d.]*|torchrun|deepspeed|accelerate|orted|prted|hydra_\w+_proxy)\b|\.(py|sh)\b")
_STORE_TOOLS = {"aws", "gsutil", "gcloud", "s5cmd", "s3cmd", "rclone", "azcopy", "scp", "rsync"}
_COPYING, _REMOVING = (
    {"cp", "sync", "rsync", "copy", "copyto", "put"},
    {"rm", "rb", "mv", "move", "del", "delete", "purge"},
)
_REMOTE = re.compile(r"[\w.@-]+:")


def require_local(words: Sequence[str], cwd: str, stores: bool = True) -> None:
    """Raises `Denied`. With `stores`, also for a tool that would change a remote store."""
    program, arguments = _unwrapped(words)
    if {"--version", "--help"}.intersection(arguments[:1]):
        return
    if _leaves_the_machine(program, arguments, cwd):
        raise Denied(
            f"`{program}` starts processes that loadaudit cannot reach, and they would train for real, so it was not "
            "started. Put `verify` inside the launcher, with a report for each task, as in\n"
            "  srun sh -c 'loadaudit verify --output report-$SLURM_PROCID.json -- python train.py'"
        )
    if stores and program in _STORE_TOOLS and _changes_a_store(program, arguments):
        raise Denied(
            f"`{shlex.join([program, *arguments])}` would change a remote store, so it was not started. "
            "Have the run write to a local folder for the audit or, where real changes do no harm, name the store's "
            "server with `--allow-host`"
        )


def _unwrapped(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    program, arguments = os.path.basename(words[0]), words[1:]
    if program in _WRAPPERS:
        rest = list(itertools.dropwhile(lambda word: word == "run" or re.match(r"-|\d|\w+=", word), arguments))
        return _unwrapped(rest) if rest else (program, arguments)
    if program.startswith("python") and list(arguments[:2]) == ["-m", "deepspeed.launcher.runner"]:
        return "deepspeed", arguments[2:]
    return program, arguments


def _leaves_the_machine(program: str, arguments: Sequence[str], cwd: str) -> bool:
    if program == "ssh":
        return any(map(_TRAINING.search, arguments))
    if program in _SERVICES:
        return bool(_SERVICES[program].intersection(arguments[:3]))
    if program in ("deepspeed", "ds"):
        options = _own_options(arguments)
        named = options.get("hostfile", options.get("H", _DEEPSPEED_HOSTS if os.path.exists(_DEEPSPEED_HOSTS) else ""))
        hosts = [] if named.lower() in ("", "none") else _hosts_in(os.path.join(cwd, named))
        has_several = "force_multi" in options or options.get("num_nodes", "1") not in ("1", "-1")
        return "no_ssh" not in options and (has_several or not all(map(_is_this_machine, hosts)))
    if _MPI.match(program):
        options = _own_options(arguments)
        hosts = [host for name in _HOST_LISTS.intersection(options) for host in options[name].split(",")]
        hosts += [
            host for name in _HOST_FILES.intersection(options) for host in _hosts_in(os.path.join(cwd, options[name]))
        ]
        if hosts:
            return not all(map(_is_this_machine, hosts))
        return any(os.environ.get(name, "1") != "1" for name in _NODE_COUNTS)
    return program in _SCHEDULERS


def _own_options(arguments: Sequence[str]) -> dict[str, str]:
    """Those before the program that the launcher is to start."""
    options: dict[str, str] = {}
    for before, word, after in zip(["", *arguments], arguments, [*arguments[1:], ""], strict=False):
        if word.startswith("-"):
            name, _, value = word.lstrip("-").partition("=")
            is_repeated = name in _HOST_LISTS and name in options
            options[name] = f"{options[name]},{value or after}" if is_repeated else value or after
        elif before.lstrip("-") not in _HOST_LISTS | _HOST_FILES and (word.endswith(".py") or shutil.which(word)):
            break
    return options


def _hosts_in(path: str) -> list[str]:
    with contextlib.suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        return [words[0] for line in file if (words := line.partition("#")[0].split())]
    return ["unknown"]


def _is_this_machine(host: str) -> bool:
    own = os.uname().nodename
    return re.sub(r":\d+$", "", host) in ("localhost", "127.0.0.1", own, own.partition(".")[0])


def _changes_a_store(program: str, arguments: Sequence[str]) -> bool:
    operands = [word for word in arguments if not word.startswith("-")]
    if not any(map(_REMOTE.match, operands)):
        return False
    if program in ("scp", "rsync"):
        return bool(_REMOTE.match(operands[-1]))
    verb = next((word for word in operands if word in _COPYING | _REMOVING), None)
    after_source = operands[operands.index(verb) + 2 :] if verb else []
    return verb in _REMOVING or any(map(_REMOTE.match, after_source))
