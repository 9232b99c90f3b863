"""What to capture next, to learn most."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from icl_core.identification.datasheet.estimates import Estimate, runs_one_way
from icl_core.identification.machine import Machine
from icl_core.identification.prompt import STEP
from icl_core.signals.chirp import ChirpOptions

LOOSE_INERTIA, LOOSE_FRICTION = 0.05, 0.15  # half-widths, as shares of the value
WORTHWHILE = 1.25  # a sweep has to reach this much higher
SLOWER = 3.0
LONGEST_S = 120.0

type Kind = Literal["both directions", "higher", "slower", "more travel", "ripple"]


@dataclass(frozen=True)
class Advice:
    kind: Kind
    sentence: str
    chirp: ChirpOptions | None  # None for the ripple sweep, which chooses its own speeds

    @property
    def flags(self) -> str:
        """For `icltune capture`."""
        if (chirp := self.chirp) is None:
            return "--ripple"
        band = f"--start-frequency {chirp.start_hz:g}Hz --end-frequency {chirp.end_hz:g}Hz"
        return f"--duration {chirp.duration_s:g}s {band}"


RIPPLE_SWEEP = Advice("ripple", "Add a slow sweep both ways, to map the cogging.", None)


def advise(machine: Machine, estimates: Mapping[str, Estimate], top_hz: float, highest_hz: float) -> Iterator[Advice]:
    """The most useful first. The captures were driven up to `top_hz`, and their link carries `highest_hz`."""
    prompt, usual = machine.prompt, ChirpOptions()
    if runs_one_way(machine):
        yield Advice("both directions", "Sweep both ways, to tell friction from a constant load.", usual)

    inertia, load = estimates["inertia"], machine.sprung_load
    is_loose = inertia.half_width > LOOSE_INERTIA * inertia.value
    wanted_hz = max(1.5 * load.resonance_hz if load else 0.0, max(2 * top_hz, usual.end_hz) * is_loose)
    if (end_hz := _rounded(min(wanted_hz, highest_hz))) > WORTHWHILE * top_hz:
        purpose = "to pass through the load's resonance" if machine.coupling else "to see whether the load resonates"
        purpose = "to settle the inertia" if is_loose else purpose
        higher = replace(usual, start_hz=min(usual.start_hz, _rounded(end_hz / 20)), end_hz=end_hz)
        yield Advice("higher", f"Sweep higher, to {end_hz:g} Hz, {purpose}.", higher)

    # A slow sweep holds each speed for longer, and for the same speed it travels further.
    captured_s = prompt.valid_steps.sum() * STEP / prompt.band_hz
    duration_s = float(round(min(max(2 * captured_s, 2 * usual.duration_s), LONGEST_S)))
    end_hz = _rounded(min(max(top_hz / SLOWER, usual.start_hz), usual.end_hz))
    slow = ChirpOptions(duration_s, _rounded(usual.start_hz / SLOWER), end_hz)
    if machine.is_bound_to_travel:
        sentence = (
            "Allow more travel and sweep slower: a load that depends on position is known only where the axis went."
        )
        yield Advice("more travel", sentence, slow)
    coulomb = estimates["coulomb"]
    is_loose = coulomb.half_width > max(LOOSE_FRICTION * coulomb.value, coulomb.negligible)
    if (is_loose or not estimates["viscous"].settled) and not runs_one_way(machine):
        yield Advice("slower", "Sweep slower, to tell Coulomb friction from viscous friction.", slow)


def _rounded(frequency_hz: float) -> float:
    return float(f"{frequency_hz:.2g}")
