"""The evidence for a machine model: its parameters with intervals, the fit on the data, and what to capture next."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property

from icl_core.control.step_record import AGREEMENT
from icl_core.drive.commissioning.sweep import highest_chirp_hz
from icl_core.drive.tmc9660.setup import Setup
from icl_core.errors import CaptureError, InputError
from icl_core.identification.datasheet import TOLERANCE, curves
from icl_core.identification.datasheet.advice import RIPPLE_SWEEP, Advice, advise
from icl_core.identification.datasheet.changes import Verdict, verdict
from icl_core.identification.datasheet.estimates import (
    QUANTITIES,
    Estimate,
    RippleEstimate,
    estimate,
    estimate_ripples,
)
from icl_core.identification.datasheet.replay import Replay, replay
from icl_core.identification.datasheet.uncertainty import Uncertainty
from icl_core.identification.machine import Machine, Ripple
from icl_core.identification.response import FrequencyResponse, frequency_response
from icl_core.signals import Capture
from icl_core.signals.mechanical import Mechanics
from icl_core.signals.spectrum import Spectra
from icl_core.workflow.datasheet.ripple import likely_source
from icl_core.workflow.known import Identification
from icl_core.workflow.playing.recorded import recorded_setups

PARAMETER_COLUMNS = ("Parameter", "Value", "95 % interval")
RIPPLE_COLUMNS = ("Ripple", "Amplitude", "95 % interval", "Likely source")
SCALE_ERROR = 0.003
NOTHING_NEXT = "No other sweep would add much."


class Datasheet:
    """Each part is worked out when it is first needed, and kept."""

    def __init__(self, known: Identification) -> None:
        self.known = known

    @property
    def machine(self) -> Machine:
        return self.known.learned

    @property
    def units(self) -> Mechanics:
        return self.known.mechanics

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        swept, seen = Uncertainty.of(self.known.reading.found), self.machine.coupling
        fitted = swept.fitted.coupling
        if (
            self.known.records
            and seen
            and not (fitted and abs(fitted.antiresonance_hz / seen.antiresonance_hz - 1) < AGREEMENT)
        ):
            return swept.with_mode_of(self.machine)
        return swept

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """By name, such as "inertia". A term that the captures show no sign of is left out."""
        return estimate(self.machine, self._uncertainty)

    @cached_property
    def ripples(self) -> list[RippleEstimate]:
        return estimate_ripples(self.machine, self._uncertainty)

    @cached_property
    def replays(self) -> list[Replay]:
        """One for each capture."""
        return [replay(self.machine, self.known.physics, capture, own=True) for capture in self.known.captures]

    def check(self, log: Capture) -> Replay:
        """The effort that the model predicts for any log's motion, beside the measured one."""
        for own, capture in enumerate(self.known.captures):
            if capture is log:
                return self.replays[own]
        self._require_same_unit(log)
        return replay(self.machine, self.known.physics, log)

    def against(self, golden: Datasheet, tolerance: float = TOLERANCE) -> Verdict:
        """What differs from a golden unit by more than both `tolerance`, a share, and the captures' uncertainty."""
        if not 0 <= tolerance < math.inf:
            raise InputError(f"A tolerance is a share from zero up, such as 5 %, not {100 * tolerance:g} %.")
        golden._require_same_unit(self.known.captures[0])
        return verdict(self, golden, tolerance)

    @cached_property
    def _widest(self) -> tuple[float, Capture]:
        """The capture that was driven highest, and how high."""
        return max(((Spectra(each).top_hz, each) for each in self.known.captures), key=lambda pair: pair[0])

    @cached_property
    def responses(self) -> tuple[FrequencyResponse, FrequencyResponse] | None:
        """As measured, and from the model's effort for the same motion, so that friction bends both alike."""
        with suppress(CaptureError):
            return frequency_response(self._widest[1]), frequency_response(self.check(self._widest[1]).model_log)
        return None

    @cached_property
    def friction(self) -> curves.Curve:
        return curves.friction_curve(self.machine, self.replays)

    @cached_property
    def over_travel(self) -> curves.Curve | None:
        return curves.position_curve(self.machine, self.replays)

    @cached_property
    def over_ripple(self) -> curves.Curve | None:
        return curves.ripple_curve(self.machine, self.replays)

    @cached_property
    def advice(self) -> list[Advice]:
        """What to capture next, the most useful first."""
        top_hz, capture = self._widest
        found = list(advise(self.machine, self.estimates, top_hz, highest_chirp_hz(1 / capture.period_s)))
        is_swept = any(each.notes.get("sweep") == "ripple" for each in self.known.captures)
        if self._setup and not is_swept and (self._setup.motor_type == "stepper" or self.over_ripple):
            found.append(RIPPLE_SWEEP)
        return found

    @property
    def unseen(self) -> list[tuple[str, str]]:
        """A label and a text for what was looked for and not found."""
        if self.machine.coupling is None:
            return [(QUANTITIES["resonance"].label, f"none seen below {self.machine.reach_hz:.2g} Hz")]
        return [] if "backlash" in self.estimates else [(QUANTITIES["backlash"].label, "none seen")]

    def rows(self, units: Mechanics | None = None) -> list[tuple[str, str, str]]:
        """Under `PARAMETER_COLUMNS`."""
        units = units or self.units
        rows = [
            (each.quantity.label, each.value_text(units), each.interval_text(units)) for each in self.estimates.values()
        ]
        return rows + [(*row, "") for row in self.unseen]

    def ripple_rows(self, units: Mechanics | None = None) -> list[tuple[str, str, str, str]]:
        """Under `RIPPLE_COLUMNS`."""
        units = units or self.units
        return [
            (
                units.pitch(ripple.order),
                amplitude.value_text(units),
                amplitude.interval_text(units),
                self._source(ripple),
            )
            for ripple, amplitude in self.ripples
        ]

    def _source(self, ripple: Ripple) -> str:
        if ripple.in_inertia:
            return "a crank or a linkage, as the inertia changes"
        if not ripple.periodic:
            return "gravity on an arm, or a cable; it is known only within the travel"
        if self.units.has_no_shaft:
            return "a screw, a pulley or magnets with this pitch"
        # Without a logged position, an order is only as exact as the speed's scale.
        whole = round(ripple.order)
        is_near = self.machine.prompt.frame != "logged" and abs(ripple.order - whole) < SCALE_ERROR * ripple.order
        return likely_source(whole if is_near else ripple.order, self._setup)

    @property
    def _setup(self) -> Setup | None:
        return recorded_setups(self.known.captures[0].notes)[0]

    def as_json(self) -> dict[str, object]:
        def described(each: Estimate) -> dict[str, object]:
            return dict(
                zip(("value", "low", "high", "unit"), each.shown(self.units), strict=True), settled=each.settled
            )

        return {
            "parameters": {key: described(each) for key, each in self.estimates.items()},
            "ripples": [
                {
                    "order": ripple.order,
                    "in_inertia": ripple.in_inertia,
                    "source": self._source(ripple),
                    **described(amplitude),
                }
                for ripple, amplitude in self.ripples
            ],
            "fit": [self.fit_json(each) for each in self.replays],
            "capture_next": [asdict(each) for each in self.advice],
        }

    def fit_json(self, checked: Replay) -> dict[str, object]:
        size, unit = self.units.effort
        errors = {
            "model_rmse": checked.rmse_a,
            "physics_rmse": checked.physics_rmse_a,
            "effort_rms": checked.effort_rms_a,
        }
        return {name: error * size for name, error in errors.items()} | {"unit": unit, "cutoff_hz": checked.cutoff_hz}

    def _require_same_unit(self, log: Capture) -> None:
        if log.effort_unit != (unit := self.units.effort_unit):
            raise CaptureError(f"Its effort is in {log.effort_unit}, so it cannot be compared with one in {unit}.")


def datasheet(source: Identification | Capture | Sequence[Capture]) -> Datasheet:
    """Of one machine, from its captures or from what `identify` made of them."""
    if not isinstance(source, Identification):
        source = Identification([source] if isinstance(source, Capture) else source)
    return Datasheet(source)
