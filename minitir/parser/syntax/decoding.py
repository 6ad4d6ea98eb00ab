"""Turns the bytes of a file into a `Source`."""

from __future__ import annotations

import codecs
import re

from minitir.diagnostics.findings import Fault, Finding
from minitir.diagnostics.source import Source, Span

# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CODING_LINE = rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
_COLOUR = r"\x1b\[[\d;]*m"
_COLOURED_DECORATOR = rf"(?m)^[ \t]*(?:{_COLOUR}[ \t]*)+@"
_SAMPLE_BYTES = 1024


class UnreadableSource(ValueError):
    """The data is not text. The message is one line, and begins with the path."""


def decode(data: bytes, path: str) -> Source:
    encoding = encoding_of(data)
    if b"\0" in data and not encoding.lower().startswith(("utf-16", "utf-32")):
        raise UnreadableSource(f"{path}: this is binary data, not source text")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(re.findall(r"\r\n?|\n", data[: error.start].decode(encoding, "replace"))) + 1
        raise UnreadableSource(f"{path}: line {line} is not valid {encoding}; save the file as UTF-8") from None
    except (LookupError, UnicodeError):
        raise UnreadableSource(f"{path}: its coding line names `{encoding}`, which is not a text encoding") from None
    if "\0" in text:
        raise UnreadableSource(f"{path}: this is binary data, not source text")
    return from_text(text, path)


def encoding_fault(data: bytes, source: Source) -> Fault | None:
    """What Python says to a file that `decode` has read, if it refuses the encoding."""
    if (encoding := encoding_of(data)[:6].upper()) in ("UTF-16", "UTF-32"):
        message = f"this file is saved as {encoding}, which Python refuses"
        help = "save it as UTF-8; in PowerShell, write `| Out-File -Encoding utf8` in place of `>`"
    elif data.startswith(codecs.BOM_UTF8) and (declared := _declared(data[3:_SAMPLE_BYTES])) != "utf-8":
        message = f"this file has UTF-8's byte order mark and a coding line for `{declared}`, which Python refuses"
        help = "write `coding: utf-8`, or delete the line"
    elif source.had_colours:
        message, help = "this file holds a terminal's colour codes, which Python refuses", "print `script()` instead"
    else:
        return None
    return Fault("syntax-error", Finding(Span(source, 0, 1), message, help))


def from_text(text: str, path: str) -> Source:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text and re.search(_COLOURED_DECORATOR, text):  # As TVM's `show()` prints it.
        return Source(path, re.sub(_COLOUR, "", text), had_colours=True)
    return Source(path, text)


def encoding_of(data: bytes) -> str:
    """The codec of a file. It keeps a byte order mark as a character, so that encoding gives the same bytes."""
    head = data[:_SAMPLE_BYTES]
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if b"\0" in head:  # UTF-16 without a mark: Latin text with a zero beside each character.
        for letters, zeros, encoding in ((head[::2], head[1::2], "utf-16-le"), (head[1::2], head[::2], "utf-16-be")):
            if not any(zeros) and re.fullmatch(rb"[\t-\r -\xff]{2,}", letters):
                return encoding
    return _declared(head)


def _declared(head: bytes) -> str:
    """The codec that a coding line names, or else the default."""
    if b"coding" not in head or not (line := re.match(_CODING_LINE, head)):
        return "utf-8"
    name = line[1].decode()
    # Python takes these with any ending, such as Emacs's `-with-signature`.
    if known := re.match("(utf-8|latin-1|iso-8859-1|iso-latin-1)(-|$)", name.lower().replace("_", "-")):
        return "utf-8" if known[1] == "utf-8" else "latin-1"
    return re.sub("-(unix|dos|mac)$", "", name)  # Emacs adds the kind of line ending.
