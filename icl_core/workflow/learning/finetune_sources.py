"""The examples that a finetune was made from: kept beside its file, and found again to rebuild it."""

import hashlib
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from icl_core.errors import InputError
from icl_core.files.export.save import columns_of
from icl_core.files.project.archive import MANIFEST, SUFFIX, Project, load_project, save_project
from icl_core.library.finetune_record import FinetuneRecord, read_record
from icl_core.library.models import rebuilds_of
from icl_core.signals import Capture
from icl_core.workflow.learning.examples import EXAMPLES, Example, list_examples, load_example


def copy_examples(examples: Sequence[Example], weights: Path) -> Path:
    """As one project, which is named by its content so that it never replaces other examples."""
    shared: dict[bytes, Capture] = {}  # examples of one machine each bring their own copy of its chirp
    captures = {
        f"{role} {number}": shared.setdefault(_fingerprint(capture), capture)
        for number, example in enumerate(examples, start=1)
        for role, capture in (("prompt", example.prompt), ("run", example.run))
    }
    digest = hashlib.sha256(b"".join(map(_fingerprint, captures.values()))).hexdigest()
    path = weights.with_name(f"{weights.stem}.examples-{digest[:8]}{SUFFIX}")
    save_project(path, Project(captures=captures))
    return path


def examples_behind(weights: Path, record: FinetuneRecord) -> list[Example]:
    """Empty if they are gone."""
    for path in (weights, *rebuilds_of(record)):
        if (own := read_record(path)) and (copy := own.examples_path(path)) and copy.is_file():
            return _copied(copy, own.examples)
    return [] if record.examples_file else _saved_before(record, weights.stem)


def _fingerprint(capture: Capture) -> bytes:
    signals = b"".join(column.tobytes() for column in columns_of(capture).values())
    return hashlib.sha256(signals + repr((capture.gains, capture.source, capture.notes)).encode()).digest()


def _copied(path: Path, count: int) -> list[Example]:
    captures = load_project(path).captures
    try:
        return [Example(captures[f"prompt {n}"], captures[f"run {n}"], str(n)) for n in range(1, count + 1)]
    except KeyError as error:
        raise InputError(f"{path} lacks the capture {error}. Restore it from a copy, or finetune again.") from error


def _saved_before(record: FinetuneRecord, model_name: str) -> list[Example]:
    """Version 1 records only their number. The likeliest are those that share the model's name, and the newest."""
    earlier: list[tuple[float, str, Example]] = []
    for name in list_examples():
        with suppress(InputError, OSError, zipfile.BadZipFile, KeyError, ValueError):  # a damaged one counts as gone
            # The record's time is rounded down to the second.
            if (saved_s := _saved_s(EXAMPLES.path(name))) < record.created.timestamp() + 1:
                earlier.append((saved_s, name, load_example(name)))
    earlier.sort(key=lambda each: (each[0], len(each[1]), each[1]))
    examples = [example for *_, example in earlier]
    likeliest = sorted(examples, key=lambda example: example.name.startswith(model_name))[-record.examples :]
    return [example for example in examples if example in likeliest]


def _saved_s(path: Path) -> float:
    """Copying a folder renews its files' times, but not the local time that is stamped inside each."""
    with zipfile.ZipFile(path) as archive:
        return min(path.stat().st_mtime, datetime(*archive.getinfo(MANIFEST).date_time).timestamp())
