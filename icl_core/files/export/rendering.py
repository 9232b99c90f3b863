"""Fill a template, so that a user's words stay text in C, Python and HTML."""

import math
import re
import textwrap
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version

import jinja2

from icl_core.files.reading import PathLike
from icl_core.storage import replacing

_PLAIN_IN_C = re.compile(rb"[A-Za-z0-9 .,:;()+=_-]")


def rendered(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.jinja").render(values, version=version("icltune"))


def write_template(path: PathLike, template: str, **values: object) -> None:
    text = rendered(template, **values)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def c_prefix(name: str) -> str:
    """What every identifier of a header starts with, so that one program can include several."""
    return "_".join(["icl", *re.findall("[a-z0-9]+", name.lower())])


def _c_string(text: str) -> str:
    """Octal escapes leave no quote, line break or trigraph."""
    encoded = [bytes([byte]) for byte in text.encode(errors="replace")]
    return '"' + "".join(b.decode() if _PLAIN_IN_C.match(b) else f"\\{b[0]:03o}" for b in encoded) + '"'


def _c_float(value: float) -> str:
    return f"{value if abs(value) > 1e-30 else 0:.7e}f"  # a compiler warns of anything that rounds to zero


def _comment(text: str, mark: str) -> str:
    """Paragraphs as line comments. Java reads a backslash even there, so none is left."""
    plain = "".join(char if char.isprintable() or char == "\n" else " " for char in text.replace("\\", "/"))
    lines = (line for paragraph in plain.split("\n\n") for line in textwrap.wrap(paragraph, 116))
    return "\n".join(f"{mark} {line}" for line in lines)


def _constructed(value: object) -> str:
    """Python that builds this value again."""
    if is_dataclass(value):
        lines = (f"{field.name}={_constructed(getattr(value, field.name))}," for field in fields(value))
        return "\n".join([f"{type(value).__name__}(", textwrap.indent("\n".join(lines), "    "), ")"])
    if isinstance(value, tuple):
        return f"({', '.join(map(_constructed, value))}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[\n{_wrapped(round(each, 9) for each in value)}\n]"
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
    return ascii(value)


def _wrapped(values: Iterable[object]) -> str:
    items = [f"{value}," for value in values]
    per_line = max(112 // (max(map(len, items)) + 1), 1)
    lines = (" ".join(items[start : start + per_line]) for start in range(0, len(items), per_line))
    return textwrap.indent("\n".join(lines), "    ")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("icl_core.files.export"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"c_string": _c_string, "c_float": _c_float, "python": ascii, "wrapped": _wrapped}
    environment.filters |= {"constructed": _constructed, "comment": _comment, "figure": "{:.5g}".format}
    return environment
