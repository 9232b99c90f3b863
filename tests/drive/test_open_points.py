"""Under every reading of the manual, the workflow gives a right table or refuses with the true cause."""

import pytest

from icl_core.control.metrics import measure
from icl_core.emulator import VARIANTS
from icl_core.errors import DriveError
from icl_core.workflow.default_moves import covered_move
from icl_core.workflow.predict import identify
from icl_core.workflow.session import ChirpOptions

REFUSALS = {
    "U1-ignored": "does not add TORQUE_OFFSET",
    "U1-changes-mode": "does not add TORQUE_OFFSET",
    "U14-to-bootloader": "was reset.*bootloader",
    "U14-to-stored": "was reset",
    "U14-to-defaults": "was reset",
}
BLUNTED = {"U3-factory", "U4-ftdi", "U13-hall-only"}  # right, but less sharp, and the user is told why


@pytest.mark.parametrize("name", VARIANTS)
def test_the_workflow_is_right_or_refuses(bench, name):
    emulator, session = bench("bldc", switches=VARIANTS[name])

    def errors_rad_s():
        capture = session.capture(ChirpOptions(10))
        known, move = identify(capture), covered_move([capture], session.limits).resampled(session.rate_hz)
        return [measure(session.play(known.table(move, method))).rmse_rad_s for method in ("pi", "physics")]

    if name in REFUSALS:
        with pytest.raises(DriveError, match=REFUSALS[name]):
            errors_rad_s()
    else:
        alone, helped = errors_rad_s()
        assert helped < alone / (3 if name in BLUNTED else 12)
        assert name not in BLUNTED or session.report.notices + session.info.warnings
        per_ampere = 0.5**0.5 if name == "U10-rms" else 1.0  # the chip's own amperes are what counts
        assert session.gains.kp_a_s_rad == pytest.approx(emulator.rig.rig.gains.kp_a_s_rad * per_ampere, rel=0.05)
    assert not emulator.truth.powered
    assert emulator.truth.peak_speed_rad_s < session.limits.max_speed_rad_s
