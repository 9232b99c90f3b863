"""The points, U1 to U20, on which the manuals are silent. The defaults are the likeliest behaviour."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from icl_core.errors import InputError


@dataclass(frozen=True)
class Switches:
    # U1: TORQUE_OFFSET in velocity mode
    offset_gain: float = 1.0
    offset_delay_s: float = 0.0
    offset_selects_torque_mode: bool = False
    # U2: the velocity PI's arithmetic. A commissioned board has the rig's physical gains under each of these.
    output_shift: int = 8
    series_pi: bool = False
    anti_windup: bool = True
    integrator_survives: bool = False  # a change of mode
    # U3: the current loop
    current_lag_s: float | None = None  # None is the rig's own
    # U4: the round trip
    latency_s: float = 0.0
    jitter_s: float = 0.0  # mean of an exponential extra delay
    # U5: defaults and read-back
    default_downsampling: int = 5
    biquad_reads_signed: bool = False
    # U6: writes
    clamps_silently: bool = False
    write_replies_zero: bool = False
    rounds_to_counts: bool = False
    # U7: switching off. The board then starts with a stale target and offset, as an earlier program left them.
    targets_survive: bool = False
    # U8: opcode 3
    motor_stop: Literal["ramp", "coast", "nothing"] = "ramp"
    # U9: RAMDebug
    largest_prescaler: int = 2**32 - 1
    reads_during_capture: bool = False
    capture_latency_s: float = 0.0  # added to each command while a capture runs
    capture_slowdown: int = 1  # the true sample period over the stated one
    bulk_download_status: int = 3
    # U10: current scaling
    shunt_ohm: float = 3e-3
    rms_scaling: bool = False
    scaling_rescales_limits: bool = False
    motor_type_sets_inversion: bool = False
    # U11: optional readings
    sums_per_update: float = 1.0
    target_torque_shows_pi: bool = False
    # U12: malformed frames
    ignores_bad_checksum: bool = False
    partial_frame_timeout_s: float = 0.01
    answers_any_address: bool = False
    # U13: speed near zero
    meter_hold_s: float = 0.0  # how long the last speed is held when edges stop, before it decays
    meter_floor_rad_s: float = 0.0  # slower speeds read as zero
    hall_only: bool = False  # a BLDC motor without an encoder
    # U14: a reset in mid-run
    reset_after_s: float = math.inf  # from the first time that the motor is powered
    reset_to: Literal["bootloader", "stored", "defaults"] = "bootloader"
    # U15: rewriting the target
    target_clears_integrator: bool = False
    target_restarts_ramp: bool = False  # from the measured speed
    # U16: whether an ABN encoder is aligned again at every switch-on, and whether ABN_1_INIT_STATE then shows it
    realigns: Literal["never", "openly", "silently"] = "never"
    # U17: TORQUE_OFFSET while the motor is off
    refuses_offset_while_off: bool = False
    # U18: error bits of a healthy board. Bit 21 keeps coming back, and a write that names bit 0 is refused.
    stubborn_flags: bool = False
    # U19: the parameters of a brake or a chopper that the board does not have
    refuses_unfitted: bool = False
    # U20: position mode
    position_shift: int = 0  # of the position PI's output, beyond POSITION_NORM_P
    position_ramps: bool = True  # a new target is approached at RAMP_VMAX, even with the ramp switched off
    velocity_offset_in_rpm: bool = False  # as the manual labels it


VARIANTS = {
    "U1-reversed": Switches(offset_gain=-1.0),
    "U1-ignored": Switches(offset_gain=0.0),
    "U1-scaled": Switches(offset_gain=math.sqrt(0.5)),
    "U1-delayed": Switches(offset_delay_s=5e-3),
    "U1-changes-mode": Switches(offset_selects_torque_mode=True),
    "U2-no-output-shift": Switches(output_shift=0),
    "U2-series": Switches(series_pi=True),
    "U2-winds-up": Switches(anti_windup=False, integrator_survives=True),
    "U3-slow": Switches(current_lag_s=4e-3),
    "U3-factory": Switches(current_lag_s=1 / (math.tau * 7)),
    "U4-jitter": Switches(latency_s=1e-3, jitter_s=1e-3),
    "U4-ftdi": Switches(latency_s=16e-3),
    "U5-fast-loop": Switches(default_downsampling=0, biquad_reads_signed=True),
    "U5-slow-loop": Switches(default_downsampling=11),
    "U6-clamps": Switches(clamps_silently=True, write_replies_zero=True, rounds_to_counts=True),
    "U7-targets-survive": Switches(targets_survive=True),
    "U8-coasts": Switches(motor_stop="coast"),
    "U8-nothing": Switches(motor_stop="nothing"),
    "U9-limited": Switches(
        largest_prescaler=3, reads_during_capture=True, capture_latency_s=1e-3, bulk_download_status=6
    ),
    "U9-slow-clock": Switches(capture_slowdown=2),
    "U10-shunt": Switches(shunt_ohm=10e-3),
    "U10-rms": Switches(rms_scaling=True, offset_gain=math.sqrt(0.5)),
    "U10-rescales": Switches(scaling_rescales_limits=True, motor_type_sets_inversion=True),
    "U11-other-sums": Switches(sums_per_update=6.0, target_torque_shows_pi=True),
    "U12-silent": Switches(ignores_bad_checksum=True, partial_frame_timeout_s=0.1),
    "U12-any-address": Switches(answers_any_address=True),
    "U13-holds": Switches(meter_hold_s=0.05),
    "U13-dead-band": Switches(meter_floor_rad_s=0.5),
    "U13-hall-only": Switches(hall_only=True),
    "U14-to-bootloader": Switches(reset_after_s=15.0),
    "U14-to-stored": Switches(reset_after_s=15.0, reset_to="stored"),
    "U14-to-defaults": Switches(reset_after_s=15.0, reset_to="defaults"),
    "U15-clears-integrator": Switches(target_clears_integrator=True),
    "U15-restarts-ramp": Switches(target_restarts_ramp=True),
    "U16-realigns": Switches(realigns="openly"),
    "U16-realigns-silently": Switches(realigns="silently"),
    "U17-refuses-offset": Switches(refuses_offset_while_off=True),
    "U18-stubborn-flags": Switches(stubborn_flags=True),
    "U19-refuses-unfitted": Switches(refuses_unfitted=True),
    "U20-other-units": Switches(position_shift=8, velocity_offset_in_rpm=True),
    "U20-jumps": Switches(position_ramps=False),
}


def combined(names: Iterable[str]) -> Switches:
    """Several variants at once; the last wins where they disagree."""
    usual = asdict(Switches())
    changes = dict(usual)
    for name in names:
        if name not in VARIANTS:
            raise InputError(f"There is no switch called {name!r}. Choose from {', '.join(VARIANTS)}.")
        changes |= {field: value for field, value in asdict(VARIANTS[name]).items() if value != usual[field]}
    return Switches(**changes)
