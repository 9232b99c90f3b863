"""Whether several captures are of one machine."""

import numpy as np

from icl_core.errors import CaptureError
from icl_core.identification.physics import loop_weights
from icl_core.identification.prompt import Prompt
from icl_core.identification.search import Found, search

APART = 4.0  # times the residual energy that they leave when each is fitted alone
LEAST_SHARE = 0.02  # of the effort's energy


def check_agreement(prompt: Prompt, together: Found, delay_s: float) -> None:
    """Raises `CaptureError` where one model fits the captures far worse than a model for each does."""
    numbers = np.unique(prompt.capture_of_row[prompt.valid])
    if len(numbers) < 2:
        return
    weights, varying = loop_weights(prompt), prompt.effort - prompt.effort[prompt.valid_steps].mean()
    joint, whole = (float(np.square(weights * x).sum()) for x in (together.best.residual, prompt.spectrum(varying)))
    if joint < LEAST_SHARE * whole:
        return
    alone = (search(prompt.keeping(prompt.capture_of_row == number), delay_s).best for number in numbers)
    if joint > APART * sum(float(np.square(weights * fit.residual).sum()) for fit in alone):
        raise CaptureError(
            "These captures are not of one machine with one load: each can be fitted alone, but not all together. "
            "Use only those of the machine as it is now."
        )
