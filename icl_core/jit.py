"""The one way that sample-by-sample loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])

# Reordering arithmetic is allowed, but NaN and infinity keep their meaning: limits may be infinite.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


def compiled(function: F) -> F:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inlined(function: F) -> F:
    """Like `compiled`, for a helper in the innermost loop."""
    return cast(F, numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy", inline="always")(function))
