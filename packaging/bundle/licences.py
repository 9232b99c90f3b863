"""The licences of everything in the bundled application, from the files that really went into it."""

import os
import platform
import re
import sys
import sysconfig
from collections.abc import Iterable
from importlib.metadata import Distribution, distribution, distributions
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
QT_NOTE = (
    "Qt and PySide6 are used under the LGPL, version 3. They are unmodified shared libraries in _internal/PySide6, "
    "which you may replace. Their source is at https://download.qt.io/official_releases/, and holds the "
    "licences of the third-party code in Qt, such as ICU."
)


class Part(NamedTuple):
    name: str
    version: str
    licence: str
    texts: list[str]


def _licence_name(package: Distribution) -> str:
    fields = package.metadata
    classified = [line.split(" :: ")[-1] for line in fields.get_all("Classifier", []) if line.startswith("License ::")]
    stated = [text for key in ("License-Expression", "License") for text in fields.get_all(key, []) if len(text) < 160]
    return " ".join((stated[0] if stated else ", ".join(classified)).split()) or "see its text"


def _part(package: Distribution) -> Part:
    named = [file for file in package.files or () if ".dist-info" in file.parts[0] and LICENCE_FILE.search(str(file))]
    texts = [file.read_binary().decode(errors="replace") for file in named]
    return Part(package.name, package.version, _licence_name(package), texts)


def bundled_packages(sources: Iterable[str]) -> list[Distribution]:
    """The installed distributions that own any of these files, other than their metadata."""
    used = {os.path.realpath(source) for source in sources if ".dist-info" not in source}
    return [
        package
        for package in distributions()
        if package.name != "icltune" and any(os.path.realpath(file.locate()) in used for file in package.files or ())
    ]


def write_licences(path: Path, sources: Iterable[str]) -> None:
    python = Path(sys.base_prefix if sys.platform == "win32" else sysconfig.get_path("stdlib"), "LICENSE.txt")
    font = files("icl_resources") / "fonts" / "LICENSE.txt"
    qt = [file.read_text("utf-8") for file in sorted(Path(__file__).with_name("qt-licences").iterdir(), reverse=True)]
    packages = {package.name: package for package in (*bundled_packages(sources), distribution("pyinstaller"))}
    parts = [
        Part("Python", platform.python_version(), "PSF-2.0", [python.read_text("utf-8")]),
        Part("Qt", distribution("PySide6-Essentials").version, "LGPL-3.0-only", [QT_NOTE, *qt]),
        Part("Inter (font)", "", "OFL-1.1", [font.read_text("utf-8")]),
        *sorted(map(_part, packages.values()), key=lambda part: part.name.lower()),
    ]
    lines = ["icltune is bundled with the following. The licences' texts come after the list.", ""]
    lines += [f"{part.name:24} {part.version:14} {part.licence}" for part in parts]
    for part in parts:
        lines += ["", "=" * 100, f"{part.name} {part.version}", "=" * 100, *(part.texts or [part.licence])]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
