"""icltune's Python API. Names load on first use, so importing this package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icl_core.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    from importlib.util import find_spec

    # `from icl_core import sim` asks here first, and must not load the whole API to find a submodule.
    if name != "__all__" and (name.startswith("_") or find_spec(f"{__name__}.{name}")):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("icl_core.api"), name)
