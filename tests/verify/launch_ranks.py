"""Starts a script as several ranks, as torchrun does, but imports torch once for all of them."""

import multiprocessing
import os
import runpy
import socket
import sys

import torch


def run(rank, world, port):
    numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world, "LOCAL_WORLD_SIZE": world, "MASTER_PORT": port}
    os.environ.update({name: str(number) for name, number in numbers.items()}, MASTER_ADDR="127.0.0.1")
    torch.seed()
    torch.set_num_threads(1)
    sys.argv[:] = sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    count, context = int(sys.argv[1]), multiprocessing.get_context("fork")
    for number in range(count):
        context.Process(target=run, args=(number, count, free)).start()
