"""What isolation costs, beside `--no-isolation` in the same run.

python -m benchmarks.isolation [FILES]
"""

import io
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
from PIL import Image

from benchmarks.measuring import LOADAUDIT, cost_of, show
from tests.isolation.support import BROKER, FENCE, MOUNTS, PREFIXES, TRACED, USER_OVERLAY

MACHINES = {"overlay": PREFIXES[USER_OVERLAY], "working copy": PREFIXES[FENCE]}
RARER_MACHINES = {
    "overlay, by ptrace": PREFIXES[TRACED],
    "read-only mounts": PREFIXES[MOUNTS],
    "seccomp alone, by ptrace": PREFIXES[BROKER],
}
PER_FOLDER, READ_FOLDERS, TURNS, START_UPS = 200, 100, 100, 15
KINDS = {"first": "images", "again": "images", "bytes": "bytes", "tensors": "tensors", "connections": "connections"}

# Does one piece of work whenever it is told to, so that two runs can take turns and meet the same machine.
READER = """
import os, socket, time
import numpy, torch
from PIL import Image

class Files(torch.utils.data.Dataset):
    def __init__(self, folder, decode):
        self.paths, self.decode = [f"data/{folder}/{name}" for name in os.listdir(f"data/{folder}")], decode
    def __len__(self):
        return len(self.paths)
    def __getitem__(self, index):
        with open(self.paths[index], "rb") as file:
            return torch.tensor(numpy.asarray(Image.open(file))) if self.decode else len(file.read())

def connections():
    for _ in range(20):
        with socket.create_connection(own_server.getsockname()), own_server.accept()[0]:
            yield

def make():
    return range(8)

own_server = socket.create_server(("127.0.0.1", 0))
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Cores differ by more than what is measured.
torch.set_num_threads(1)
workers = torch.utils.data.DataLoader(torch.zeros(80, 8), batch_size=4, num_workers=1, persistent_workers=True)
with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as line:
    for order in line.makefile():
        kind, folder = order.split()
        if kind in ("tensors", "connections"):
            loader, clock = workers if kind == "tensors" else connections(), time.perf_counter
        else:
            loader, clock = torch.utils.data.DataLoader(Files(folder, kind == "images"), 32), time.thread_time
        start = clock()
        for _ in loader:
            pass
        line.sendall(f"{clock() - start}\\n".encode())
os._exit(0)
"""


def make_project(folder: Path, files: int) -> None:
    pixels = numpy.random.default_rng(0).integers(0, 255, (64, 64, 3), "uint8")
    Image.fromarray(pixels).save(image := io.BytesIO(), "JPEG")
    for number in range(files // PER_FOLDER):
        (shard := folder / "data" / str(number)).mkdir(parents=True)
        for name in range(PER_FOLDER):
            (shard / f"{name}.jpg").write_bytes(image.getvalue() if number < READ_FOLDERS else b"")
    for number in range(300):
        (folder / "src" / str(number % 30)).mkdir(parents=True, exist_ok=True)
        (folder / "src" / str(number % 30) / f"{number}.py").write_text("# code\n" * 1000)
    (folder / "idle.py").write_text("def make():\n    return range(8)\n")
    (folder / "reader.py").write_text(READER)


def start_up(folder: Path, prefix: list[str]) -> str:
    """What isolation adds to a whole `verify` of a factory, which makes a view for each of its runs."""
    command, walls, cpus = [*prefix, LOADAUDIT, "verify", "idle.py:make"], [], []
    for _ in range(START_UPS):
        inside, outside = cost_of(command, folder), cost_of([*command, "--no-isolation"], folder)
        walls.append(inside.wall - outside.wall)
        cpus.append(inside.cpu - outside.cpu)
    return f"{statistics.median(walls):+.2f} s, {statistics.median(cpus):+.2f} s of CPU"


def slowdowns(folder: Path, prefix: list[str]) -> dict[str, tuple[float, float]]:
    """For each kind of work, the median ratio of inside to outside, and the median seconds outside."""
    for number in range(READ_FOLDERS):  # Or whoever reads first would wait for the disk.
        for path in (folder / "data" / str(number)).iterdir():
            path.read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server:
        variables, runs, lines = os.environ | {"PORT": str(server.getsockname()[1])}, [], []
        for options in (["--allow-host", f"127.0.0.1:{variables['PORT']}"], ["--no-isolation"]):
            command = [*prefix, LOADAUDIT, "verify", "--timeout", "600", *options, "reader.py:make"]
            runs.append(subprocess.Popen(command, cwd=folder, env=variables, stderr=subprocess.DEVNULL))
            lines.append(server.accept()[0].makefile("rw", buffering=1))

        def seconds(line, order: str) -> float:
            print(order, file=line, flush=True)
            return float(line.readline())

        found = {}
        for name, kind in KINDS.items():
            # Far apart in the files, or the second would find them in the processor's cache.
            pairs = [
                [
                    seconds(line, f"{kind} {(turn + side * READ_FOLDERS // 2) % READ_FOLDERS}")
                    for side, line in enumerate(lines)
                ]
                for turn in range(TURNS)
            ]
            found[name] = statistics.median(a / b for a, b in pairs), statistics.median(b for _, b in pairs)
        for run in runs:
            run.terminate()
            run.wait()
    return found


def main() -> None:
    files = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as name:
        make_project(folder := Path(name), files)
        for machine, prefix in (MACHINES | RARER_MACHINES).items():
            show(f"{machine}: start-up above {files:,} files", start_up(folder, prefix), "under 0.3 s")
        for machine, prefix in MACHINES.items():
            found = slowdowns(folder, prefix)
            for key, what, count, target in (
                ("first", "64 px JPEGs, first epoch", PER_FOLDER, "within 3%"),
                ("again", "64 px JPEGs, later epochs", PER_FOLDER, "within 3%"),
                ("bytes", "open and read alone", PER_FOLDER, ""),
                ("tensors", "an empty batch from a worker", 20, ""),
                ("connections", "a connection to the run's own server", 20, ""),
            ):
                ratio, outside = found[key]
                show(f"{machine}: {what}", f"{ratio - 1:+.1%} of {outside / count * 1e6:.0f} µs", target)


if __name__ == "__main__":
    main()
