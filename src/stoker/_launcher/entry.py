"""The first bytes of the launcher: a static executable that starts Python on the file that it stands in.

A client puts the slot and the project's folder at the front of LD_LIBRARY_PATH, and a server can put any unsigned file
in both. With `#!`, the first thing to run would be the server's libc.so.6. So these few instructions rename that
variable to _D_LIBRARY_PATH, and then execute `/usr/bin/env python3 -ISXutf8 ARGV...`.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

HIDDEN_LIBRARY_PATH = "_D_LIBRARY_PATH"

_DATA = b"LD_LIBRA/usr/bin/env\0python3\0-ISXutf8\0"  # `name`, then `env`; the other words are at env+13 and env+21

_X86_64 = """
    59              |       pop  rcx                ; argc
    488d54cc08      |       lea  rdx, [rsp+rcx*8+8] ; envp
    4889d6          |       mov  rsi, rdx
    488b1d39000000  |       mov  rbx, [name]
    48ad            | next: lodsq
    4885c0          |       test rax, rax
    740a            |       jz   run
    483918          |       cmp  [rax], rbx
    75f4            |       jne  next
    c6005f          |       mov  byte [rax], '_'
    ebef            |       jmp  next
    488d3d29000000  | run:  lea  rdi, [env]
    488d4715        |       lea  rax, [rdi+21]
    50              |       push rax
    488d470d        |       lea  rax, [rdi+13]
    50              |       push rax
    57              |       push rdi
    4889e6          |       mov  rsi, rsp
    b83b000000      |       mov  eax, 59            ; execve
    0f05            |       syscall
    bf7f000000      |       mov  edi, 127
    b83c000000      |       mov  eax, 60            ; exit
    0f05            |       syscall
"""

_AARCH64 = """
    e30340f9 |       ldr  x3, [sp]              ; argc
    e2430091 |       add  x2, sp, #16
    420c038b |       add  x2, x2, x3, lsl #3    ; envp
    e10302aa |       mov  x1, x2
    84020058 |       ldr  x4, name
    e50b8052 |       mov  w5, '_'
    208440f8 | next: ldr  x0, [x1], #8
    c00000b4 |       cbz  x0, run
    030040f9 |       ldr  x3, [x0]
    7f0004eb |       cmp  x3, x4
    81ffff54 |       b.ne next
    05000039 |       strb w5, [x0]
    faffff17 |       b    next
    a0010010 | run:  adr  x0, env
    03540091 |       add  x3, x0, #21
    e30300f9 |       str  x3, [sp]
    03340091 |       add  x3, x0, #13
    e00fbfa9 |       stp  x0, x3, [sp, #-16]!
    e1030091 |       mov  x1, sp
    a81b80d2 |       mov  x8, #221              ; execve
    010000d4 |       svc  #0
    e00f80d2 |       mov  x0, #127
    a80b80d2 |       mov  x8, #93               ; exit
    010000d4 |       svc  #0
"""


class _Machine(NamedTuple):
    number: int  # in an ELF header
    listing: str


MACHINES = {"x86_64-pc-linux-gnu": _Machine(62, _X86_64), "aarch64-unknown-linux-gnu": _Machine(183, _AARCH64)}

_HEADER, _SEGMENT = struct.Struct("<16sHHIQQQIHHH6x"), struct.Struct("<IIQQQQQQ")
_ADDRESS = 0x400000


def executable(platform: str) -> bytes:
    """An ELF file of one segment, which can be read and executed."""
    number, listing = MACHINES[platform]
    code = bytes.fromhex("".join(line.partition("|")[0] for line in listing.splitlines())) + _DATA
    start = _HEADER.size + _SEGMENT.size
    size = start + len(code)
    header = _HEADER.pack(
        b"\x7fELF\2\1\1", 2, number, 1, _ADDRESS + start, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, 1
    )
    return header + _SEGMENT.pack(1, 5, 0, _ADDRESS, _ADDRESS, size, size, 0x10000) + code
