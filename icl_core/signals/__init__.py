"""The values that every other part exchanges. Everything is SI: rad/s at the shaft, A, s."""

from icl_core.signals.arrays import Array
from icl_core.signals.capture import Capture, Samples, Source
from icl_core.signals.limits import Limits, Notch, PiGains
from icl_core.signals.profile import FeedforwardTable, Profile

__all__ = ["Array", "Capture", "FeedforwardTable", "Limits", "Notch", "PiGains", "Profile", "Samples", "Source"]
