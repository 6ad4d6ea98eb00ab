"""The symbols that an object file needs from the process that loads it.

LLVM's JIT takes ELF, also on Windows, and Mach-O on macOS. Every processor that Numba runs on has 64 bits and is
little-endian.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

_ELF_MAGIC = b"\x7fELF"
_SHT_SYMTAB, _SHN_UNDEF = 2, 0
_LC_SYMTAB, _N_UNDF_EXTERNAL = 2, 1
_MACH_HEADER_BYTES = 32
_FROM_THE_LINKER = {"", "_GLOBAL_OFFSET_TABLE_"}


def undefined_in(content: bytes) -> set[str]:
    """By their names in C."""
    return set(_in_elf(content) if content.startswith(_ELF_MAGIC) else _in_mach_o(content)) - _FROM_THE_LINKER


def _in_elf(content: bytes) -> Iterator[str]:
    first, step, count = struct.unpack_from("<40xQ10xHH", content)
    sections = [struct.unpack_from("<4xI16xQQI", content, first + number * step) for number in range(count)]
    for kind, start, size, link in sections:
        if kind == _SHT_SYMTAB:
            for name, section in struct.iter_unpack("<I2xH16x", content[start : start + size]):
                if section == _SHN_UNDEF:
                    yield _string_at(content, sections[link][1] + name)


def _in_mach_o(content: bytes) -> Iterator[str]:
    at = _MACH_HEADER_BYTES
    for _ in range(*struct.unpack_from("<16xI", content)):
        command, size = struct.unpack_from("<II", content, at)
        if command == _LC_SYMTAB:
            start, count, strings = struct.unpack_from("<8xIII", content, at)
            for name, kind in struct.iter_unpack("<IB11x", content[start : start + 16 * count]):
                if kind == _N_UNDF_EXTERNAL:
                    yield _string_at(content, strings + name).removeprefix("_")
        at += size


def _string_at(content: bytes, start: int) -> str:
    return content[start : content.index(0, start)].decode()
