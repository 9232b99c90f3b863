"""The reasons for or against any gains: Bode plots, margins, bandwidth and the step response."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import fft

from icl_core.control.pi import FREQUENCY_HZ, Margins, is_stable, loop_response, margins_of, position_gain_per_s
from icl_core.control.plant import LoopModel
from icl_core.errors import InputError
from icl_core.signals import Array, PiGains

SOUND_PHASE_DEG, SOUND_GAIN_DB = 35.0, 6.0
SHOWN = (0.02, 30.0)  # times the crossover
STEP_CYCLES, STEP_ROWS, STEP_PADDING = 3.0, 512, 32  # of the bandwidth; the padding lets slow tails die away


@dataclass(frozen=True, eq=False)
class Judgement:
    """On the fitted machine without friction, from the target to the reported speed."""

    gains: PiGains
    margins: Margins
    frequency_hz: Array
    open_db: Array
    open_deg: Array
    closed_db: Array
    closed_deg: Array
    phase_crossover_hz: float  # where the gain margin is read
    bandwidth_hz: float  # where the closed loop first falls by 3 dB
    step_time_s: Array
    step: Array | None  # the answer to a unit step; None if the loop is unstable
    is_robust: bool  # stable also on every machine that the captures cannot rule out
    position_gain_per_s: float | None

    @property
    def crossover_hz(self) -> float:
        return self.margins.crossover_hz

    @property
    def phase_margin_deg(self) -> float:
        return self.margins.phase_margin_deg

    @property
    def phase_margin_hz(self) -> float:
        """Where the phase margin is read: of several crossovers, the one nearest to -180°."""
        crossings = np.flatnonzero(np.diff(self.open_db > 0))
        if not len(crossings):
            return self.crossover_hz
        return float(self.frequency_hz[crossings[self.open_deg[crossings].argmin()]])

    @property
    def gain_margin_db(self) -> float:
        return self.margins.gain_margin_db

    @property
    def overshoot(self) -> float | None:
        return None if self.step is None else max(float(self.step.max()) - 1, 0.0)

    @property
    def _has_margins(self) -> bool:
        return self.phase_margin_deg >= SOUND_PHASE_DEG and self.gain_margin_db >= SOUND_GAIN_DB

    @property
    def tone(self) -> Literal["good", "warning", "error"]:
        return "error" if self.step is None else "good" if self._has_margins and self.is_robust else "warning"

    @property
    def sentence(self) -> str:
        if self.overshoot is None:
            return "With these gains the fitted machine is unstable. Lower them."
        return (
            f"These gains leave {self.phase_margin_deg:.0f}° of phase margin and {self.gain_margin_db:.0f} dB of gain "
            f"margin. The bandwidth is {self.bandwidth_hz:.3g} Hz, "
            f"and a step overshoots by {100 * self.overshoot:.0f} %."
            + f" Under {SOUND_PHASE_DEG:.0f}° or {SOUND_GAIN_DB:.0f} dB a loop rings." * (not self._has_margins)
            + " A resonance that the captures cannot rule out would make them unstable." * (not self.is_robust)
        )

    def as_json(self) -> dict[str, object]:
        figures = ("tone", "bandwidth_hz", "overshoot", "is_robust", "position_gain_per_s")
        return vars(self.margins) | {name: getattr(self, name) for name in figures}


def judge(loop: LoopModel, gains: PiGains) -> Judgement:
    if not gains.kp_a_s_rad > 0:
        raise InputError("To be judged, the gains need a kp above zero.")
    opened, margins = loop_response(loop, loop.best, gains, FREQUENCY_HZ), margins_of(loop, gains)
    closed, settles = opened / (1 + opened), is_stable(loop, loop.best, gains)
    bandwidth_hz = float(FREQUENCY_HZ[np.argmax(np.abs(closed) < math.sqrt(0.5))])
    open_rad = np.unwrap(np.angle(opened))
    open_rad -= math.tau * (open_rad[0] > 0)
    phase_crossover_hz = float(FREQUENCY_HZ[np.argmax(np.abs(opened) * (open_rad <= -math.pi))])

    step_s = STEP_CYCLES / bandwidth_hz / STEP_ROWS
    lines = loop_response(loop, loop.best, gains, fft.rfftfreq(STEP_PADDING * STEP_ROWS, step_s)[1:])
    pulse = fft.irfft(np.append(1.0, lines / (1 + lines)))[:STEP_ROWS]
    low_hz, high_hz = SHOWN[0] * bandwidth_hz, max(SHOWN[1] * bandwidth_hz, 2 * margins.crossover_hz)
    shown = slice(
        *np.searchsorted(
            FREQUENCY_HZ, [low_hz, min(high_hz, 5 * max(phase_crossover_hz, margins.crossover_hz, bandwidth_hz))]
        )
    )
    return Judgement(
        gains,
        margins,
        FREQUENCY_HZ[shown],
        20 * np.log10(np.abs(opened[shown])),
        np.degrees(open_rad[shown]),
        20 * np.log10(np.abs(closed[shown])),
        np.degrees(np.unwrap(np.angle(closed))[shown]),
        phase_crossover_hz,
        bandwidth_hz,
        step_s * np.arange(STEP_ROWS, dtype=np.float64),
        np.cumsum(pulse) - pulse / 2 if settles else None,
        all(is_stable(loop, plant, gains) for plant in loop.plausible),
        position_gain_per_s(loop, gains) if settles else None,
    )
