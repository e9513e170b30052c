"""The loaders and the loop that the verifier's benchmark measures. As a script, it times itself."""

import os
import statistics
import sys
import time
from pathlib import Path

from torch.utils.data import DataLoader, Dataset


def spin(rounds: int) -> int:
    return sum(number * number for number in range(rounds))


class Numbers(Dataset):
    def __init__(self, length: int, rounds: int = 0) -> None:
        self.length, self.rounds = length, rounds

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> int:
        return index + spin(self.rounds)


def sized() -> DataLoader:
    return DataLoader(Numbers(int(os.environ["SAMPLES"])), batch_size=4, num_workers=2)


def main(load_rounds: int, step_rounds: int, workers: int, result: str) -> None:
    """Appends the median step of each 50, so that the last lines are from verify's log pass."""
    stamps = []
    for _ in DataLoader(Numbers(401, load_rounds), num_workers=workers):
        spin(step_rounds) if step_rounds > 0 else time.sleep(-step_rounds / 1000)
        stamps.append(time.perf_counter())
        if len(stamps) % 50 == 0:
            with Path(result).open("a") as file:
                print(statistics.median(b - a for a, b in zip(stamps[-50:-1], stamps[-49:], strict=True)), file=file)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]), sys.argv[4])
