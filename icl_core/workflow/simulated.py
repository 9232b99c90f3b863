"""Play tables without a drive: on any simulated rig, or on the one that a capture suggests."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from weakref import WeakKeyDictionary

import numpy as np
from scipy.optimize import nnls

from icl_core.control.pi import design_for
from icl_core.errors import CaptureError
from icl_core.jobs import SILENT, Job
from icl_core.signals import Array, Capture, FeedforwardTable, Limits, PiGains, Profile, Samples, Source
from icl_core.signals.spectrum import noise_level
from icl_core.sim.loop import simulate
from icl_core.sim.rig import CHIP_LOOP_RATE_HZ, Plant, Rig, Sensors
from icl_core.workflow.known import Identification

IDENTIFIED_CAVEAT = (
    "Simulated on the machine that the model identified from this capture, not measured. That machine has only the "
    "effects which the model found, so it flatters the model. Run the comparison on the drive before relying on it."
)
RATE_HZ = 160.0  # a direct UART
RATE_RANGE_HZ = (20.0, 1000.0)
HEADROOM = 2.0  # where no limits are stated, they are this many times what the capture reached
STRIBECK_SHARES = np.geomspace(0.01, 0.3, 12)  # of the peak speed
STIFFEST_GRIP_S2 = 1e-5  # presliding distance over the deceleration by friction; the time step allows no less
STEPS_PER_RESONANCE = 40


@dataclass(eq=False)
class SimulatedPlayer:
    """Without `noisy_readings` the PI still sees the noise, but the record does not, as benchmarks score it."""

    rig: Rig
    limits: Limits
    rate_hz: float = RATE_HZ
    seed: int = 0
    noisy_readings: bool = True
    position_load_nm: Callable[[Profile], Array] | None = None  # along a move, beyond what the rig itself has

    def __post_init__(self) -> None:
        self._seeds = count(self.seed)

    @property
    def source(self) -> Source:
        return "simulated"

    @property
    def gains(self) -> PiGains:
        return self.rig.gains

    def play(
        self, table: FeedforwardTable, *, gains: PiGains | None = None, name: str = "", job: Job = SILENT
    ) -> Capture:
        rig = replace(self.rig, current_limit_a=min(self.rig.current_limit_a, self.limits.max_current_a))
        push_nm = None if self.position_load_nm is None else -self.position_load_nm(table)
        run = simulate(
            rig, table, gains=gains, disturbance_nm=push_nm, seed=next(self._seeds), noisy_readings=self.noisy_readings
        )
        job.on_samples(name, Samples(run.time_s, table.velocity_rad_s, run.velocity_rad_s, run.iq_a))
        return run


def stand_in_limits(captures: Sequence[Capture]) -> Limits:
    """For a machine whose limits nobody has stated."""
    speed_rad_s = max(float(np.abs(capture.velocity_rad_s).max()) for capture in captures)
    current_a = max(float(np.abs(capture.iq_a).max()) for capture in captures)
    return Limits(HEADROOM * speed_rad_s, captures[0].current_limit_a or HEADROOM * current_a, None)


def identified_player(
    identification: Identification, limits: Limits | None = None, rate_hz: float | None = None
) -> SimulatedPlayer:
    """A stand-in for the drive. Show `IDENTIFIED_CAVEAT` beside its results."""
    captures = identification.captures
    return SimulatedPlayer(
        identified_rig(identification),
        limits or stand_in_limits(captures),
        rate_hz or float(np.clip(1 / captures[0].period_s, *RATE_RANGE_HZ)),
        position_load_nm=identification.learned.position_current_a,
    )


def quiet_run(identification: Identification, table: FeedforwardTable, gains: PiGains | None = None) -> Capture:
    """What a table would do on the identified machine, without noise."""
    rig = identified_rig(identification)
    quiet = replace(rig, sensors=Sensors(filter_delay_s=rig.sensors.filter_delay_s))
    return simulate(quiet, table, gains=gains, disturbance_nm=-identification.learned.position_current_a(table))


def pi_current(identification: Identification, profile: Profile, gains: PiGains | None = None) -> Capture:
    """What the PI alone would do there."""
    return quiet_run(identification, FeedforwardTable.without_feedforward(profile), gains)


_RIGS: WeakKeyDictionary[Identification, Rig] = WeakKeyDictionary()


def identified_rig(identification: Identification) -> Rig:
    """What the model learned, as a rig with a torque constant of 1. A log without gains gets well-tuned ones."""
    if identification not in _RIGS:
        _RIGS[identification] = _rig(identification)
    return _RIGS[identification]


def _rig(identification: Identification) -> Rig:
    capture, learned = identification.captures[0], identification.learned
    inertia = learned.inertia_a_s2_rad
    if not inertia > 0:
        raise CaptureError("The capture shows no inertia, so it cannot be simulated. Record a faster chirp.")
    # `offset_a` also holds what friction differs by between the directions, and that pushes nothing at rest.
    weight_a = float(learned.parameters.offset * learned.prompt.effort_a)
    friction_a = learned.friction_a + learned.offset_a - weight_a
    plant = _with_friction(Plant(1.0, float(inertia)), learned.speed_rad_s, friction_a)._replace(
        gravity_nm=weight_a, current_lag_s=float(learned.current_lag_s)
    )
    loop_rate_hz = CHIP_LOOP_RATE_HZ
    if (coupling := learned.sprung_load) is not None:
        load, omega = float(coupling.load_share * inertia), math.tau * float(coupling.antiresonance_hz)
        plant = plant._replace(
            motor_inertia_kg_m2=float(inertia) - load,
            load_inertia_kg_m2=load,
            stiffness_nm_rad=load * omega**2,
            damping_nm_s_rad=2 * float(coupling.damping) * load * omega,
            backlash_rad=float(coupling.backlash_rad),
            load_friction_share=float(np.clip(coupling.load_friction_share, 0, 1)),
        )
        loop_rate_hz = max(loop_rate_hz, STEPS_PER_RESONANCE * coupling.resonance_hz)
    least_rad = STIFFEST_GRIP_S2 * plant.coulomb_nm / plant.motor_inertia_kg_m2
    plant = plant._replace(presliding_rad=max(learned.presliding_rad, least_rad))
    sensors = Sensors(
        filter_delay_s=max(float(learned.delay_s), 0.0), speed_noise_rad_s=noise_level(capture.velocity_rad_s)
    )
    gains = capture.gains or design_for(identification.loop).gains
    return Rig(plant, sensors, gains, capture.current_limit_a or math.inf, loop_rate_hz)


def _with_friction(plant: Plant, speed_rad_s: Array, friction_a: Array) -> Plant:
    """The simulator's friction law that is nearest to a curve. No term may drive the motor."""
    peak_rad_s = float(np.abs(speed_rad_s).max())
    speed, forwards, backwards = speed_rad_s / peak_rad_s, 1.0 * (speed_rad_s > 0), -1.0 * (speed_rad_s < 0)

    def fit(stribeck: float) -> tuple[Array, float]:
        breakaway = np.sign(speed) * np.exp(-((speed / stribeck) ** 2))
        return nnls(np.column_stack([forwards, backwards, breakaway, speed, speed * np.abs(speed)]), friction_a)

    stribeck = min(STRIBECK_SHARES.tolist(), key=lambda share: fit(share)[1])
    ahead, back, breakaway, viscous, drag = fit(stribeck)[0].tolist()
    coulomb = (ahead + back) / 2
    return plant._replace(
        coulomb_nm=coulomb,
        asymmetry=(ahead - back) / (2 * coulomb) if coulomb else 0.0,
        breakaway=breakaway / coulomb if coulomb else 0.0,
        stribeck_rad_s=stribeck * peak_rad_s,
        viscous_nm_s_rad=viscous / peak_rad_s,
        drag_nm_s2_rad2=drag / peak_rad_s**2,
    )
