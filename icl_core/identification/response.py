"""The measured frequency response from current to velocity, for a Bode plot."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from icl_core.errors import CaptureError
from icl_core.signals import Array, Capture
from icl_core.signals.spectrum import Complex, Spectra

FEWEST_SAMPLES = 32
SHOWN_BEYOND_BAND = 2.0
TRUSTED_COHERENCE = 0.8
LEAST_COHERENCE = 0.5  # where the machine was driven; friction alone lowers it to about this
OPPOSED = -0.6  # a cosine of the phase: where the current simply opposes the speed, the pair shows the controller


@dataclass(frozen=True, eq=False)
class FrequencyResponse:
    frequency_hz: Array
    response: Complex  # rad/s per A; with friction, the best linear stand-in at the capture's amplitude
    coherence: Array  # 1 where the current explains all of the velocity
    band_hz: tuple[float, float]  # driven on purpose, and coherent at both ends
    trusted: NDArray[np.bool_]

    @property
    def doubtful_hz(self) -> list[tuple[float, float]]:
        """The ranges that are not trusted. Each reaches half-way to the nearest frequency that is."""
        hz = self.frequency_hz
        edges_hz = np.concatenate([hz[:1], np.sqrt(hz[1:] * hz[:-1]), hz[-1:]])
        ends_hz = edges_hz[np.flatnonzero(np.diff(~self.trusted, prepend=False, append=False))]
        return list(zip(ends_hz[::2].tolist(), ends_hz[1::2].tolist(), strict=True))

    @property
    def magnitude_db(self) -> Array:
        return 20 * np.log10(np.maximum(np.abs(self.response), np.finfo(float).tiny))

    @property
    def phase_deg(self) -> Array:
        """From -270 to 90, a range that holds any machine's phase without a jump."""
        return np.asarray(np.degrees(np.angle(1j * self.response)) - 90)


def frequency_response(capture: Capture) -> FrequencyResponse:
    """In a closed loop, noise makes the pair show the controller. Referring both to the target takes that out."""
    if len(capture) < FEWEST_SAMPLES or np.ptp(capture.velocity_rad_s) == 0 or np.ptp(capture.iq_a) == 0:
        raise CaptureError("The capture is too short or too still for a frequency response. Record a chirp.")
    spectra = Spectra(capture)
    velocity, current = spectra.velocity, spectra.of(capture.iq_a)
    reference = velocity if spectra.target is None else spectra.target
    with np.errstate(divide="ignore", invalid="ignore"):
        response = spectra.cross(reference, velocity) / spectra.cross(reference, current)
        coherence = np.abs(spectra.cross(current, velocity)) ** 2 / (spectra.power(current) * spectra.power(velocity))
    frequency_hz, top_hz = spectra.frequency_hz, spectra.top_hz
    shown = (frequency_hz <= SHOWN_BEYOND_BAND * top_hz) & np.isfinite(response) & np.isfinite(coherence)
    frequency_hz, response, coherence = frequency_hz[shown], response[shown], np.minimum(coherence[shown], 1.0)
    driven, coherent = frequency_hz <= top_hz, coherence >= TRUSTED_COHERENCE
    band = frequency_hz[driven & coherent]
    # Corners in a motion excite more than its band. That counts until the pair first stops looking like a machine.
    goes_on = np.logical_and.accumulate(driven | (coherent & (response.real > OPPOSED * np.abs(response))))
    band_hz = (float(band[0]), float(band[-1])) if len(band) else (0.0, 0.0)
    return FrequencyResponse(frequency_hz, response, coherence, band_hz, goes_on & (coherence >= LEAST_COHERENCE))
