"""Tell which library made a stopped system call.

gloo, NCCL and MPI choose their ports as they run, on machines that nothing lists. So a connection between ranks is
known by who makes it: the first return address on the stack that lies outside the C library.
"""

from __future__ import annotations

import enum
import os
import re
import struct

_WORDS_READ = 32
"""Far more than the C library's wrapper of a system call puts on the stack."""
_ADDRESS_BITS = 2**48 - 1
"""ARM64 signs return addresses in the bits above."""
_CODE = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) ..x. \S+ \S+ \S+ +(/.*)$", re.MULTILINE)

_PASSED_OVER = re.compile(r"(libc|libpthread|libdl|libstdc\+\+|libgcc_s|libc10|ld)[-.]")
_BETWEEN_RANKS = re.compile(
    r"lib(torch|gloo|tensorpipe|[nrh]?ccl|nvshmem|mpi|open-pal|open-rte|pmi|uc[cpst][-._]|fabric)|mca_|nvshmem_"
)
_OF_THE_SYSTEM = re.compile(r"lib(nss_|cuda\.|nvidia-|amdhip|amd_smi|rocm_smi|hsa-runtime|ibverbs|rdmacm)")


class Caller(enum.Enum):
    COLLECTIVE = enum.auto()
    """A library through which a job's ranks talk."""
    SYSTEM = enum.auto()
    """A GPU's driver, or a module that looks up users and hosts."""
    OTHER = enum.auto()


def caller_of(thread: int, stack_pointer: int | None) -> Caller:
    library = _calling_library(thread, stack_pointer) if stack_pointer else ""
    if _BETWEEN_RANKS.match(library):
        return Caller.COLLECTIVE
    if _OF_THE_SYSTEM.match(library):
        return Caller.SYSTEM
    return Caller.OTHER


def _calling_library(thread: int, stack_pointer: int) -> str:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        stack = os.pread(memory.fileno(), 8 * _WORDS_READ, stack_pointer)
    with open(f"/proc/{thread}/maps", "rb") as table:
        code = [(int(start, 16), int(end, 16), path) for start, end, path in _CODE.findall(table.read())]
    for (word,) in struct.iter_unpack("Q", stack[: len(stack) // 8 * 8]):
        for start, end, path in code:
            if start <= word & _ADDRESS_BITS < end:
                name = os.path.basename(os.fsdecode(path))
                if not _PASSED_OVER.match(name):
                    return name
    return ""
