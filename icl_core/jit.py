"""The one way that sample-by-sample loops are compiled."""

import logging
from collections.abc import Callable
from typing import cast

import numba
from numba.core import event

# Reordering arithmetic is allowed, but NaN and infinity keep their meaning: limits may be infinite.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Explain the wait. numba raises no event for a kernel that it finds in its cache."""

    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            logging.getLogger(__name__).warning("Compiling for this computer. Later runs will start sooner.")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


def compiled[F: Callable[..., object]](function: F) -> F:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inlined[F: Callable[..., object]](function: F) -> F:
    """Like `compiled`, for a helper in the innermost loop."""
    return cast(F, numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy", inline="always")(function))
