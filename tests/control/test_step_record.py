import math
from dataclasses import replace

import pytest

from icl_core import Job, connect_emulated, design_pi, drive_settings, identify, load_capture, save_capture, tune
from icl_core.errors import CaptureError, DriveError, InputError
from icl_core.sim.rigs import bldc


def on_a_coupling(antiresonance_hz, share=0.7, damping=0.02):
    named, omega = bldc(), math.tau * antiresonance_hz
    load = share * named.rig.plant.inertia_kg_m2
    plant = named.rig.plant._replace(
        motor_inertia_kg_m2=named.rig.plant.inertia_kg_m2 - load,
        load_inertia_kg_m2=load,
        stiffness_nm_rad=load * omega**2,
        damping_nm_s_rad=2 * damping * load * omega,
    )
    return replace(named, rig=replace(named.rig, plant=plant))


def test_a_resonance_above_the_chirp_is_seen_and_notched(tmp_path):
    with connect_emulated(on_a_coupling(45)) as session:
        capture = session.capture()
        tuning = tune(session, capture)
        assert tuning.chip == session.chip_gains(tuning.gains)
        assert any("BIQUAD" in name for name in tuning.chip)
    known = tuning.identification
    assert known.loop.best.antiresonance_hz == pytest.approx(45, rel=0.06)
    assert known.learned.coupling.antiresonance_hz == pytest.approx(45, rel=0.1)
    assert tuning.notch.frequency_hz == pytest.approx(45 / math.sqrt(0.3), rel=0.03)
    assert tuning.judgement.tone == "good"
    assert tuning.after_rmse_rad_s < tuning.before_rmse_rad_s / 4
    with pytest.raises(InputError, match="only with their notch"):
        drive_settings("wpilib", known, gains=tuning.gains)

    save_capture(tmp_path / "steps.csv", known.records[0])
    record = load_capture(tmp_path / "steps.csv")
    assert design_pi([capture, record]) == tuning.design
    with pytest.raises(CaptureError, match="Give a chirp"):
        identify(record)


@pytest.mark.parametrize("rig", ["bldc", "stepper"])
def test_a_rigid_machine_no_longer_pays_for_resonances_that_it_lacks(rig):
    with connect_emulated(rig) as session:
        known = identify(session.capture())
        tuning = tune(session, known)
    assert (tuning.notch, tuning.identification.load_mode, tuning.remarks) == (None, None, ())
    assert tuning.gains.kp_a_s_rad > 1.5 * design_pi(known).gains.kp_a_s_rad


def test_bolder_gains_that_oscillate_give_way_to_those_from_the_chirp(monkeypatch):
    """The machine has gained a coupling since it was captured."""
    with connect_emulated("bldc") as session:
        known, record = identify(session.capture()), session.record_step()
    with connect_emulated(on_a_coupling(45, 0.75, 0.04)) as session:
        session.check()
        tuning = tune(session, known.with_record(record))
        assert tuning.gains == design_pi(known).gains
        assert "made the loop oscillate" in tuning.sentence

        def refuse(job):
            raise DriveError("No recorder.")

        monkeypatch.setattr(session, "record_step", refuse)
        notices = []
        assert tune(session, known, job=Job(on_notice=notices.append)).gains == tuning.gains
        assert any("No recorder." in notice for notice in notices)
