"""`numpy.memmap` opens its file for writing by default. A large file is copied only once the run writes to it."""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import sys
from typing import Any

from .copying import space_of
from .paths import is_within
from .state import ViewState

# Without the second flag, Linux refuses a private mapping that is larger than the memory.
PRIVATE = mmap.MAP_PRIVATE | (0x4000 if sys.platform == "linux" else 0)
_READ_WRITE, _FIXED = mmap.PROT_READ | mmap.PROT_WRITE, 0x10
_LARGEST_COPIED_AT_ONCE = 2**24
_PAGES_AT_ONCE = 2**18


def defer_copies(state: ViewState, numpy: Any) -> None:
    memmap, original = numpy.memmap, numpy.memmap.__new__

    def __setitem__(array: Any, key: Any, value: Any) -> None:
        numpy.ndarray.__setitem__(array, key, value)
        if isinstance(array._mmap, _Deferred):
            array._mmap.share()

    @functools.wraps(original)
    def __new__(cls: Any, filename: Any, dtype: Any = numpy.uint8, mode: str = "r+", *rest: Any, **options: Any) -> Any:
        if mode in ("r+", "readwrite") and _is_large_and_real(state, filename):
            with contextlib.suppress(ValueError):  # The shape reaches past the end, so the file is to grow.
                array = _with_private_pages(state, original(cls, filename, dtype, "r", *rest, **options), filename)
                memmap.__setitem__ = __setitem__
                return array
        return original(cls, filename, dtype, mode, *rest, **options)

    memmap.__new__ = staticmethod(__new__)


def _is_large_and_real(state: ViewState, filename: Any) -> bool:
    if not isinstance(filename, (str, bytes, os.PathLike)) or not os.path.isfile(filename):
        return False
    status = os.stat(filename)
    if status.st_size <= _LARGEST_COPIED_AT_ONCE or state.began_before(status):
        return False
    return not is_within(os.path.realpath(os.fsdecode(filename)), *state.writable)


def _with_private_pages(state: ViewState, model: Any, filename: Any) -> Any:
    start = model.offset - model.offset % mmap.ALLOCATIONGRANULARITY
    with open(filename, "rb") as file:
        pages = _Deferred(file.fileno(), len(model._mmap), flags=PRIVATE, prot=_READ_WRITE, offset=start)
        can_be_copied = sys.platform == "linux" and space_of(os.fstat(file.fileno())) < state.room
    pages.path, pages.start = os.path.abspath(os.fsdecode(filename)) if can_be_copied else "", start
    ndarray = sys.modules["numpy"].ndarray
    array = ndarray.__new__(type(model), model.shape, model.dtype, pages, model.offset - start, model.strides)
    array._mmap, array.offset, array.mode, array.filename = pages, model.offset, "r+", model.filename
    return array


class _Deferred(mmap.mmap):
    """Maps the real file, with the written pages kept in memory, until `share` moves it onto a private copy."""

    path: str
    """Empty once that is done, and where it cannot be."""
    start: int

    def flush(self, *span: Any) -> Any:
        self.share()
        return super().flush(*span)

    def share(self) -> None:
        if not self.path:
            return
        address = sys.modules["numpy"].frombuffer(self, "u1").__array_interface__["data"][0]
        if written := _written_pages(address, len(self)):
            with open(self.path, "r+b", buffering=0) as file:
                for offset in written:
                    os.pwrite(file.fileno(), self[offset : offset + mmap.PAGESIZE], self.start + offset)
                remap(address, len(self), mmap.MAP_SHARED, file.fileno(), self.start)
            self.path = ""


def _written_pages(address: int, length: int) -> list[int]:
    """Their offsets. Such a page is swapped out, or is present and no longer the file's."""
    numpy, count = sys.modules["numpy"], -(-length // mmap.PAGESIZE)
    offsets: list[int] = []
    with open("/proc/self/pagemap", "rb", buffering=0) as table:
        for first in range(0, count, _PAGES_AT_ONCE):
            size, position = min(_PAGES_AT_ONCE, count - first), address // mmap.PAGESIZE + first
            states = numpy.frombuffer(os.pread(table.fileno(), 8 * size, 8 * position), "u8") >> numpy.uint64(61)
            offsets += ((first + numpy.flatnonzero((states == 0b100) | (states == 0b010))) * mmap.PAGESIZE).tolist()
    return offsets


def remap(address: int, length: int, flags: int, descriptor: int, offset: int) -> None:
    """Puts another mapping in the place of one, so that all that points into it stays valid."""
    import ctypes

    call = ctypes.CDLL(None, use_errno=True).mmap
    call.restype = ctypes.c_long
    if call(*map(ctypes.c_long, (address, length, _READ_WRITE, flags | _FIXED, descriptor, offset))) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
