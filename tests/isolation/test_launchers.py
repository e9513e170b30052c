import os
import shlex

import pytest

from loadaudit.auditor.verify.isolation.launchers import require_local
from loadaudit.runtime.isolation.state import Denied
from tests.isolation.support import FENCE, OVERLAY, TRACED, modes


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_NUM_NODES", raising=False)
    (tmp_path / "two").write_text("localhost slots=8\r\nnode-b slots=8\r\n")
    (tmp_path / "one").write_text(f"\ufeff# node-b\n{os.uname().nodename} slots=8\n")
    return str(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "srun python train.py",
        "env A=1 timeout 9 /opt/slurm/bin/srun -N2 python train.py",
        "sbatch job.sh",
        "mpirun -np 2 -H localhost:1,node-b:1 python train.py",
        "mpirun -H node-b -H localhost python train.py",
        "mpiexec.hydra -f two python train.py",
        "mpirun --hostfile=two python train.py",
        "deepspeed --hostfile two train.py",
        "deepspeed --num_nodes=2 train.py",
        "mpirun --hostfile unreadable python train.py",
        "python -m deepspeed.launcher.runner --force_multi train.py",
        "ssh node-b python train.py",
        "docker run image python train.py",
        "aws s3 cp last.pt s3://bucket/",
        "aws s3 rm s3://bucket/last.pt",
        "rsync -a out/ node-b:out",
    ],
)
def test_refused(folder, line):
    with pytest.raises(Denied):
        require_local(shlex.split(line), folder)


@pytest.mark.parametrize(
    "line",
    [
        "python train.py --launcher srun",
        "srun --version",
        "mpirun -np 2 python train.py --host node-b",
        "mpirun -H localhost:2 python train.py",
        "deepspeed --num_gpus 2 train.py --hostfile two",
        "deepspeed --hostfile one train.py",
        "deepspeed --hostfile two --no_ssh --node_rank 0 train.py",
        "torchrun --nnodes 2 train.py",
        "ssh node-b cat shard.tar",
        "aws s3 cp s3://bucket/shard.tar -",
        "gsutil -m cp -r gs://bucket/data data",
    ],
)
def test_allowed(folder, line):
    assert require_local(shlex.split(line), folder) is None


@modes(OVERLAY, FENCE, TRACED)
@pytest.mark.parametrize("command", [["srun", "python"], ["sh", "launch.sh"]])
def test_a_launcher_is_never_started_even_by_a_script(machine, command):
    machine.write("../outside/srun", '#!/bin/sh\ntouch "$OUTSIDE/started"\n').chmod(0o755)
    machine.write("launch.sh", "srun python train.py || true\n")
    outcome = machine.verify("--writable", "../outside", "--", *command)
    assert outcome.code == 2 and "Put `verify` inside the launcher" in outcome.text
