"""Files of named arrays: .mat, .npz and .json."""

import json
import math
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
lazy from scipy.io import matlab

from icl_core.errors import InputError
from icl_core.files.about import VARIABLE, VERSION, About, validated
from icl_core.files.read.columns import Column, Log
from icl_core.files.read.headings import split_unit
from icl_core.files.reading import MAX_CELLS, check_size, open_archive, too_large
from icl_core.signals import Array
from icl_core.spawn import spawn

MAX_ARRAY_BYTES = 10 * MAX_CELLS  # room for that many numbers in double precision
_MAT_COMPRESSED = 15
_HEADER_KEYS = ("columns", "header", "headers", "fields", "names")  # beside a list of rows

Vectors = list[tuple[str, NDArray[Any]]]


def read_mat(name: str, path: Path) -> Log:
    """A damaged file can crash SciPy's compiled parser outright, so it runs in a process of its own."""
    receiver, sender = Pipe(duplex=False)
    with receiver:
        with sender:
            parser = spawn(_parse_mat, path, sender)
        try:
            result = receiver.recv()
        except EOFError:
            raise ValueError("the parser gave up on it") from None
        finally:
            parser.kill()
            parser.join()
    if isinstance(result, Exception):
        raise result
    return _log(name, *result)


def _parse_mat(path: Path, sender: Connection[Any, Any]) -> None:
    warnings.simplefilter("error", matlab.MatReadWarning)
    try:
        if (version := matlab.matfile_version(path)[0]) > 1:
            raise InputError("It is a version 7.3 MAT-file. In MATLAB, save it again with save(..., '-v7').")
        if version == 1 and (unpacked := _unpacked_bytes(path)) > MAX_ARRAY_BYTES:
            raise too_large(unpacked, MAX_ARRAY_BYTES, "bytes once unpacked")
        _check_shapes(shape for _, shape, _ in matlab.whosmat(path))
        sender.send(_contents(matlab.loadmat(path, simplify_cells=True)))
    except Exception as error:
        sender.send(error)


def _unpacked_bytes(path: Path) -> int:
    """From each variable's tag. SciPy can tell the size of a structure only by unpacking it."""
    total = 0
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(128)[-2:] == b"IM" else ">II")
        while len(head := file.read(tag.size)) == tag.size:
            kind, size = tag.unpack(head)
            end = file.tell() + size
            if kind == _MAT_COMPRESSED:
                _, size = tag.unpack(zlib.decompressobj().decompress(file.read(min(size, 4096)), tag.size))
            total += size
            file.seek(end)
    return total


def read_npz(name: str, path: Path) -> Log:
    with open_archive(path) as archive:
        _check_shapes(_npy_shape(archive, member) for member in archive.namelist() if member.endswith(".npy"))
    with np.load(path, allow_pickle=False) as arrays:
        return _log(name, *_contents(dict(arrays)))


def _npy_shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    with archive.open(member) as file:
        is_first_format = npy.read_magic(file) == (1, 0)
        return (npy.read_array_header_1_0 if is_first_format else npy.read_array_header_2_0)(file)[0]


def read_json(name: str, path: Path) -> Log:
    data = path.read_bytes()
    check_size(cells=data.count(b","))
    variables = json.loads(data)
    return _log(name, *_contents(variables if isinstance(variables, dict) else {"": variables}))


def _check_shapes(shapes: Iterable[tuple[int, ...]]) -> None:
    """The limits hold for all the arrays together, and are checked before the next one is touched."""
    columns = cells = 0
    for shape in shapes:
        if (rows := max(shape, default=0)) > 1:
            cells += math.prod(shape)
            columns += math.prod(shape) // rows * (sum(size > 1 for size in shape) <= 2)
            check_size(rows=rows, cells=cells)
            check_size(columns=columns)


def _contents(variables: dict[str, Any]) -> tuple[Vectors, Any]:
    """The vectors, and our own facts if there are any."""
    facts, vectors = variables.pop(VARIABLE, None), []

    def shapes() -> Iterator[tuple[int, ...]]:
        for label, vector in _vectors("", variables):
            vectors.append((label, vector))
            yield vector.shape

    _check_shapes(shapes())
    return vectors, facts


def _log(name: str, vectors: Vectors, facts: Any) -> Log:
    if facts is not None:
        facts = validated(
            About, facts if isinstance(facts, dict) else json.loads(str(facts).encode("ascii", "replace")), VERSION
        )
    columns = tuple(
        Column(number, (label,) if label else (), split_unit(label)[1], values.astype(np.float64, copy=False))
        for number, (label, values) in enumerate(vectors, start=1)
    )
    if not columns:
        raise InputError("It is empty, or holds no list of numbers.")
    return Log(name, columns, about=facts)


def _vectors(label: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each vector of real numbers, from within structures, matrices and lists of rows too."""
    if isinstance(value, list) and value and isinstance(value[-1], list | Mapping):
        for name, column in _by_column(label, value):
            yield from _vectors(name, column)
    elif isinstance(value, Mapping):
        header = next((value[key] for key in _HEADER_KEYS if _is_header(value.get(key))), None)
        for key, field in value.items():
            is_table = header and isinstance(field, list) and field and isinstance(field[0], list)
            yield from _vectors(f"{label}.{key}" if label else key, [header, *field] if is_table else field)
    else:
        array = np.squeeze(_numbers(value) if isinstance(value, list) else value)
        if array.dtype.kind not in "iuf" or not array.size:
            return
        if array.ndim == 1:
            yield label, array
        elif array.ndim == 2:
            for index, vector in enumerate(array.T if array.shape[0] >= array.shape[1] else array, start=1):
                yield f"{label} {index}", vector


def _by_column(label: str, rows: list[Any]) -> Iterator[tuple[str, Any]]:
    """Rows are objects, or lists that a list of names may head. A few long lists are the columns themselves."""
    if isinstance(rows[-1], Mapping):
        records = [row for row in rows if isinstance(row, Mapping)]
        keys = dict.fromkeys(chain.from_iterable(records))
        check_size(rows=len(records), columns=len(keys))
        for key in keys:
            yield f"{label}.{key}" if label else key, [record.get(key) for record in records]
        return
    lists = [row for row in rows if isinstance(row, list)]
    header = lists.pop(0) if _is_header(lists[0]) else []
    width = max(map(len, lists), default=0)
    check_size(cells=len(lists) * width)
    columns = lists if width > len(lists) and len(header) != width else map(list, zip_longest(*lists))
    for index, column in enumerate(columns):
        yield header[index] if index < len(header) else label and f"{label} {index + 1}", column


def _is_header(row: object) -> bool:
    return (
        isinstance(row, list) and bool(row) and all(isinstance(cell, str) and math.isinf(_number(cell)) for cell in row)
    )


def _numbers(cells: list[Any]) -> Array:
    """Empty unless one of them is a number."""
    values = np.array([cell if isinstance(cell, float) else _number(cell) for cell in cells], dtype=np.float64)
    return values if np.isfinite(values).any() else values[:0]


def _number(cell: Any) -> float:
    try:
        return math.nan if cell in (None, "") else float(cell)
    except TypeError, ValueError, OverflowError:
        return math.inf
