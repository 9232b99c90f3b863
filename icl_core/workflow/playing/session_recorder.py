"""Follow one run: pass its samples on as they come, and keep them for the capture."""

from dataclasses import dataclass, field, replace

import numpy as np

from icl_core.drive.safety.machine import Loop
from icl_core.drive.safety.plan import Move
from icl_core.drive.streaming.events import Chunk
from icl_core.drive.streaming.trace import Trace
from icl_core.drive.tmc9660.units import Notes
from icl_core.jobs import Job, Progress
from icl_core.signals import Capture, FeedforwardTable, Samples, Source
lazy from icl_core.drive.streaming.recording import to_capture


@dataclass
class Recorder:
    table: FeedforwardTable
    move: Move
    loop: Loop
    current_lag_s: float | None
    name: str
    stage: str | None  # to report progress under, unless the caller has a stage of its own
    job: Job
    chunks: list[Chunk] = field(default_factory=list)

    def add(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)
        table, start_s = self.table, self.move.start_s
        if not (ticks := [tick for tick in chunk.ticks if 0 <= tick[0] - start_s <= table.duration_s]):
            return
        time_s, velocity, current = (np.array(column) for column in zip(*ticks, strict=True))
        if self.stage:
            self.job.on_progress(Progress(self.stage, float(time_s[-1] - start_s) / table.duration_s))
        time_s += table.time_s[0] - start_s
        target = np.interp(time_s, table.time_s, table.velocity_rad_s)
        self.job.on_samples(self.name, Samples(time_s, target, velocity, current))

    def capture(self, source: Source, notes: Notes, *, partial: bool = False) -> Capture | None:
        capture = to_capture(Trace(self.chunks), self.table, self.move, self.loop, self.current_lag_s)
        return capture and replace(
            capture, source=source, current_lag_s=self.current_lag_s, partial=partial, notes=notes
        )
