"""Files of named arrays: .mat, .npz and .json."""

import json
import math
import warnings
from collections.abc import Iterator, Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from icl_core.errors import InputError
from icl_core.files.about import VERSION, About, validated
from icl_core.files.read.columns import Column, Log
from icl_core.files.read.headings import split_unit
from icl_core.files.reading import check_size, open_archive
from icl_core.signals import Array
from icl_core.spawn import spawn

ABOUT = "icltune"  # the variable that holds our own files' facts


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
    return _log(name, result)


def _parse_mat(path: Path, sender: "Connection[Any, Any]") -> None:
    from scipy.io import matlab

    warnings.simplefilter("error", matlab.MatReadWarning)
    try:
        if matlab.matfile_version(path)[0] > 1:
            raise InputError("It is a version 7.3 MAT-file. In MATLAB, save it again with save(..., '-v7').")
        for _, shape, _ in matlab.whosmat(path):
            check_size(size_bytes=8 * math.prod(shape), rows=max(shape))
        sender.send(matlab.loadmat(path, simplify_cells=True))
    except Exception as error:
        sender.send(error)


def read_npz(name: str, path: Path) -> Log:
    open_archive(path).close()
    with np.load(path, allow_pickle=False) as arrays:
        return _log(name, dict(arrays))


def read_json(name: str, path: Path) -> Log:
    variables = json.loads(path.read_bytes())
    if not isinstance(variables, dict):
        raise InputError("It is not a JSON object with a list of numbers for each column.")
    return _log(name, variables)


def _log(name: str, variables: dict[str, Any]) -> Log:
    facts = variables.pop(ABOUT, None)
    if facts is not None:
        facts = validated(
            About, facts if isinstance(facts, dict) else json.loads(str(facts).encode("ascii", "replace")), VERSION
        )
    columns = tuple(
        Column(number, (label,), split_unit(label)[1], values)
        for number, (label, values) in enumerate(_vectors("", variables), start=1)
    )
    if not columns:
        raise InputError("It is empty, or holds no list of numbers.")
    return Log(name, columns, about=facts)


def _vectors(label: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Each vector of real numbers, from within structures and matrices too."""
    if isinstance(value, Mapping):
        for key, field in value.items():
            yield from _vectors(f"{label}.{key}" if label else key, field)
        return
    if isinstance(value, list):
        if not any(isinstance(item, int | float) for item in value):
            return
        value = np.array([item if isinstance(item, int | float) else math.nan for item in value], dtype=np.float64)
    array = np.squeeze(value)
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2) or not array.size:
        return
    check_size(rows=max(array.shape), columns=array.size // max(array.shape))
    if array.ndim == 1:
        yield label, array.astype(np.float64)
    else:
        for index, vector in enumerate(array.T if array.shape[0] >= array.shape[1] else array, start=1):
            yield f"{label} {index}", vector.astype(np.float64)
