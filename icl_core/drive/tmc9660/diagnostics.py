"""The diagnostic bundle: what a bug report about a drive needs, and nothing about the user."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from zipfile import ZIP_DEFLATED, ZipFile

from icl_core.drive.errors import Frame
from icl_core.storage import replacing

VERSION = 1
PACKAGES = ("icltune", "pyserial", "pytrinamic", "numpy")


def save_bundle(path: str | os.PathLike[str], frames: Sequence[Frame], **facts: object) -> None:
    about = {
        "version": VERSION,
        "system": platform.platform(),
        "python": platform.python_version(),
        "packages": {name: version(name) for name in PACKAGES},
    }
    lines = [
        f"{frame.time_s - frames[0].time_s:.6f},{frame.sent.hex(' ')},{frame.received.hex(' ')}" for frame in frames
    ]
    with replacing(path) as scratch, ZipFile(scratch, "w", ZIP_DEFLATED) as bundle:
        bundle.writestr("drive.json", json.dumps(about | facts, indent=2, default=asdict))
        bundle.writestr("frames.csv", "\n".join(["time_s,sent,received", *lines, ""]))
