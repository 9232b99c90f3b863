"""The samples of runs in progress."""

import numpy as np

from icl_core.signals import Samples


class LiveRuns:
    """The latest run of each name, growing as samples arrive."""

    def __init__(self) -> None:
        self.runs: dict[str, Samples] = {}
        self.latest = ""
        self.fresh = False

    def add(self, name: str, samples: Samples) -> None:
        if not len(samples.time_s):
            return
        earlier = self.runs.get(name)
        if earlier is not None and name == self.latest and samples.time_s[0] > earlier.time_s[-1]:
            samples = Samples(*map(np.concatenate, zip(earlier, samples, strict=True)))
        self.runs[name], self.latest, self.fresh = samples, name, True
