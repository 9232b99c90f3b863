"""The public names, which `icl_core` loads on first use."""

from icl_core.errors import IclError
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains, Profile

__all__ = ["Capture", "FeedforwardTable", "IclError", "Limits", "PiGains", "Profile"]
