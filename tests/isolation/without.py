"""Run a command as on a kernel that lacks something: without.py WHAT... -- COMMAND...

A system call that is named gives ENOSYS. `listener` takes the one seccomp listener that a process may have.
"""

import ctypes
import os
import struct
import sys

IS_X86 = os.uname().machine == "x86_64"
CALLS = {
    "landlock": [444, 445, 446],
    "mount_setattr": [442],
    "pivot_root": [155 if IS_X86 else 41],
    "ptrace": [101 if IS_X86 else 117],
    "listener": [],
}
SECCOMP = 317 if IS_X86 else 277
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, ENOSYS = 0x7FFF0000, 0x00050000 | 38
NO_NEW_PRIVILEGES, SET_FILTER, NEW_LISTENER = 38, 1, 8


def main(lacking, command):
    program = [(LOAD_NUMBER, 0, 0, 0)]
    for name in lacking:
        for number in CALLS[name]:
            program += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, ENOSYS)]
    program.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in program))

    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    flags = NEW_LISTENER if "listener" in lacking else 0
    listener = libc.syscall(SECCOMP, SET_FILTER, flags, struct.pack("HP", len(program), ctypes.addressof(code)))
    if listener < 0:
        sys.exit(f"seccomp failed with error {ctypes.get_errno()}")
    if flags:
        os.set_inheritable(listener, True)  # It is taken for as long as the command keeps this open.
    os.execvp(command[0], command)


if __name__ == "__main__":
    cut = sys.argv.index("--")
    main(sys.argv[1:cut], sys.argv[cut + 1 :])
