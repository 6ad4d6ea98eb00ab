"""Arrays in `.npy` and `.npz` files. Nothing is ever pickled."""

from __future__ import annotations

import io
import os
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import IO

import numpy as np

from minitir.codegen.numpy_types import Array, bits_of, is_float, numpy_dtype
from minitir.diagnostics.errors import MinitirError, cause_of
from minitir.diagnostics.phrases import listed
from minitir.ir import DType
from minitir.system.resources import in_units, machine_memory
from minitir.system.saving import replacing

_HEADER = 128
_RESAVE = "convert it first, or save its values as float32 or int32"
_DAMAGED = (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error, RuntimeError)


def load(path: str, name: str) -> Array:
    """The array of a `.npy` file, or of `FILE.npz:KEY`. With no key, an archive gives `name`, or its only array."""
    archive, separator, key = path.rpartition(".npz:")
    if separator and not os.path.exists(path):
        path, name = f"{archive}.npz", key
    try:
        with open(path, "rb") as file:
            stream: IO[bytes] = file if file.seekable() else io.BytesIO(file.read())
            is_archive = stream.read(2) == b"PK"
            size = stream.seek(0, os.SEEK_END)
            stream.seek(0)
            return _from_archive(stream, name, path, not separator) if is_archive else _read(stream, size, path)
    except OSError as error:
        raise MinitirError(f"{path}: {cause_of(error)}") from None
    except MemoryError:
        raise MinitirError(f"{path}: its header describes more data than this machine can hold") from None
    except _DAMAGED as error:
        cause = "it holds Python objects" if "allow_pickle" in str(error) else " ".join(str(error).split())[:120]
        raise MinitirError(f"{path}: this is no .npy or .npz file of numbers ({cause})") from None


def _from_archive(stream: IO[bytes], name: str, path: str, takes_only_one: bool) -> Array:
    with zipfile.ZipFile(stream) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        if takes_only_one and len(members) == 1:
            (name,) = members
        if name not in members:
            others = f", only {listed(members)}; name one as in `{path}:{min(members)}`" if members else ""
            raise MinitirError(f"{path}: there is no array `{name}`{others}")
        with archive.open(members[name]) as member:
            return _read(member, members[name].file_size, path)


def _read(stream: IO[bytes], size: int, path: str) -> Array:
    if size > machine_memory():
        raise MinitirError(f"{path}: it holds {in_units(size)}, and this machine has {in_units(machine_memory())}")
    header = stream.read(_HEADER)
    if is_e5m2 := b"'descr': '<f1'" in header:  # `np.save` writes this for float8_e5m2, and `np.load` rejects it.
        stream = io.BytesIO(header.replace(b"'<f1'", b"'|V1'", 1) + stream.read())
    stream.seek(0)
    array: Array = np.lib.format.read_array(stream, allow_pickle=False)
    if is_e5m2:
        return array.view(numpy_dtype(DType("float8_e5m2", "float", 8)))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def restored(array: Array, dtype: np.dtype[np.generic], name: str) -> Array:
    """An array from a file, in the narrow type that the file could not name. Any other array stays as it is."""
    if array.dtype == dtype or _is_numpys_own(dtype):
        return array
    is_raw = array.dtype.type is np.void and not array.dtype.names
    holds_bits = array.dtype.kind == "u" and is_float(dtype) and bits_of(dtype) >= 8
    if (is_raw or holds_bits) and array.itemsize == dtype.itemsize:
        if is_raw:
            _check_raw(array, dtype, name)
        return array.view(dtype)
    if array.dtype != _widened(dtype):
        return array
    with np.errstate(all="ignore"):
        narrow = array.astype(dtype)
    if not np.array_equal(narrow.astype(array.dtype), array, equal_nan=True):
        raise MinitirError(
            f"`{name}` needs dtype {dtype}, but the array has {array.dtype} values that {dtype} cannot hold; "
            f"round them first, with `.astype(ml_dtypes.{dtype})`"
        )
    return narrow


def _check_raw(array: Array, dtype: np.dtype[np.generic], name: str) -> None:
    """`np.save` names none of ml_dtypes' types but float8_e5m2. The header or the bytes may still rule one out."""
    if dtype.name == "float8_e5m2":
        raise MinitirError(f"`{name}` needs dtype {dtype}, but the array has another narrow type; {_RESAVE}")
    if (bits := bits_of(dtype)) < 8 and (array.view(np.uint8) >> bits).any():
        raise MinitirError(f"`{name}` needs dtype {dtype}, but the array has a wider type; {_RESAVE}")


def _is_numpys_own(dtype: np.dtype[np.generic]) -> bool:
    return dtype.type.__module__ == "numpy"


def _widened(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """A type that the format can name, and that holds each value exactly."""
    return dtype if _is_numpys_own(dtype) else np.dtype(np.float32 if is_float(dtype) else np.int32)


def save(path: str, arrays: Mapping[str, Array]) -> None:
    """All or nothing: what was at `path` stays if this fails. A path that ends in `.npy` takes one array."""
    is_special = os.path.exists(path) and not os.path.isfile(path)  # Such as a pipe, which must not be replaced.
    try:
        with open(path, "wb") if is_special else replacing(path) as file:
            if path.endswith(".npy"):
                _write(file, *arrays.values())
            else:
                with zipfile.ZipFile(file, "w") as archive:
                    for name, array in arrays.items():
                        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                            _write(member, array)
    except OSError as error:
        raise MinitirError(f"cannot write {path}: {cause_of(error)}") from None


def _write(stream: IO[bytes], array: Array) -> None:
    np.lib.format.write_array(stream, array.astype(_widened(array.dtype), copy=False), allow_pickle=False)
