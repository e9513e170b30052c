"""The loaders and the loop that the verifier's benchmark measures. As a script, it times itself."""

import os
import sys
import time
from pathlib import Path

from torch.utils.data import DataLoader, Dataset


def spin(rounds: int) -> float:
    """Returns the CPU time that it took."""
    start, total = time.thread_time(), 0
    for number in range(rounds):
        total += number * number
    return time.thread_time() - start


class Numbers(Dataset):
    def __init__(self, length: int, rounds: int = 0) -> None:
        self.length, self.rounds = length, rounds

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> float:
        return spin(self.rounds)


def sized() -> DataLoader:
    return DataLoader(Numbers(int(os.environ["SAMPLES"])), batch_size=4, num_workers=2)


def main(load_rounds: int, step_rounds: int, workers: int, result: str) -> None:
    """Appends, for each 50 steps, their wall time over their own work. That ratio does not move with the CPU's speed.

    Negative `step_rounds` are milliseconds of waiting.
    """
    start, work = time.perf_counter(), 0.0
    for number, loading in enumerate(DataLoader(Numbers(401, load_rounds), num_workers=workers), start=1):
        work += loading.item() + (spin(step_rounds) if step_rounds >= 0 else -step_rounds / 1000)
        if step_rounds < 0:
            time.sleep(-step_rounds / 1000)
        if number % 50 == 0:
            with Path(result).open("a") as file:
                print((time.perf_counter() - start) / work, file=file)
            start, work = time.perf_counter(), 0.0


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]), sys.argv[4])
