"""The job by other means: the two fits that an engineer would write with SciPy."""

import math

import numpy as np
from scipy import optimize, signal
from scipy.interpolate import CubicSpline

from icl_core.signals import Array, Capture, FeedforwardTable, PiGains, Profile
from icl_core.signals.chip import TYPICAL_CURRENT_LAG_S
from icl_core.sim import physics
from icl_core.sim.inverse import inverse_torque_nm, true_inverse
from icl_core.sim.rig import Plant, Rig, Sensors

RATE_HZ = 1000.0
LOW_PASS = signal.butter(4, 15.0, fs=RATE_HZ, output="sos")  # half as much again as the chirp's top frequency
TRIAL_DELAYS_S = np.linspace(0.0, 0.012, 25)
RESIDUAL_EVERY = 10  # steps; the low-pass leaves nothing between them
START_ANTIRESONANCES_HZ = (4.0, 9.0, 20.0)  # the cost has a local minimum on either side of the true one
TOLERANCE = 1e-3  # SciPy's default of 1e-8 takes several times as long and tracks no better


def _on_grid(capture: Capture) -> tuple[Array, Array, Array]:
    time_s = np.arange(capture.time_s[0], capture.time_s[-1], 1 / RATE_HZ)
    speed, current = CubicSpline(capture.time_s, [capture.velocity_rad_s, capture.iq_a], axis=1)(time_s)
    return time_s, speed, current


def _smoothed(values: Array) -> Array:
    return np.asarray(signal.sosfiltfilt(LOW_PASS, values, axis=0), dtype=np.float64)


def _rigid_terms(speed: Array, step_s: float) -> Array:
    return np.column_stack([np.gradient(speed, step_s), speed, np.sign(speed), np.ones_like(speed)])


def _rigid_fit(time_s: Array, speed: Array, current: Array) -> tuple[Array, float]:
    terms, smooth = _smoothed(_rigid_terms(speed, 1 / RATE_HZ)), _smoothed(current)
    fits = [np.linalg.lstsq(terms, np.interp(time_s - delay, time_s, smooth))[:2] for delay in TRIAL_DELAYS_S]
    best = int(np.argmin([error.sum() for _, error in fits]))
    return np.asarray(fits[best][0], dtype=np.float64), float(TRIAL_DELAYS_S[best])


def least_squares_table(capture: Capture, move: Profile) -> FeedforwardTable:
    """Inertia, viscous and Coulomb friction and an offset, by linear least squares at each of 25 trial delays."""
    weights, delay_s = _rigid_fit(*_on_grid(capture))
    ahead = np.interp(move.time_s + delay_s + TYPICAL_CURRENT_LAG_S, move.time_s, move.velocity_rad_s)
    return FeedforwardTable(move.time_s, move.velocity_rad_s, _rigid_terms(ahead, move.period_s) @ weights)


def _two_inertias(x: Array) -> Plant:
    inertia, share, omega, damping, coulomb, asymmetry, breakaway, stribeck, presliding, *rest = x.tolist()
    viscous, drag, friction_share, backlash, offset, _ = rest
    load = inertia * share
    return Plant(
        torque_constant_nm_a=1.0,
        motor_inertia_kg_m2=inertia - load,
        load_inertia_kg_m2=load,
        stiffness_nm_rad=load * omega**2,
        damping_nm_s_rad=2 * damping * load * omega,
        coulomb_nm=coulomb,
        asymmetry=asymmetry,
        breakaway=breakaway,
        stribeck_rad_s=stribeck,
        presliding_rad=presliding,
        viscous_nm_s_rad=viscous,
        drag_nm_s2_rad2=drag,
        load_friction_share=friction_share,
        backlash_rad=backlash,
        gravity_nm=offset,
        current_lag_s=TYPICAL_CURRENT_LAG_S,
    )


def two_inertia_table(capture: Capture, move: Profile) -> FeedforwardTable:
    """Nonlinear least squares on the current, for a rig of the benchmark family.

    It is given every advantage but the true values: the simulator's own equations, compiled by numba, bounds that
    just contain the family, and a start from the linear fit.
    """
    time_s, speed, current = _on_grid(capture)
    (inertia, viscous, coulomb, offset), _ = _rigid_fit(time_s, speed, current)
    middle_s = time_s[1:] - 0.5 / RATE_HZ

    def residual(x: Array) -> Array:
        plant = _two_inertias(x)
        modelled = inverse_torque_nm(plant, physics.at_rest(plant), speed, 1 / RATE_HZ)
        return _smoothed(modelled - np.interp(middle_s - x[-1], time_s, current))[::RESIDUAL_EVERY]

    def fit(antiresonance_hz: float) -> optimize.OptimizeResult:
        start, lowest, highest = np.transpose(
            [
                (inertia, 0.3, 3.0),
                (0.55, 0.05, 0.9),  # the load's share of it
                (math.tau * antiresonance_hz, math.tau * 2, math.tau * 40),
                (0.1, 0.01, 0.5),  # damping ratio
                (coulomb, 0.05, 10.0),
                (0.0, -0.4, 0.4),  # asymmetry
                (0.3, 0.0, 1.0),  # breakaway
                (0.06, 0.01, 0.3),  # Stribeck speed
                (8e-4, 1e-4, 5e-3),  # presliding
                (viscous, 0.0, 10.0),
                (0.1, 0.0, 4.0),  # drag
                (0.5, 0.0, 1.0),  # the load's share of the friction
                (1e-4, 0.0, 3e-3),  # backlash
                (offset, -10.0, 10.0),
                (4e-3, 0.0, TRIAL_DELAYS_S[-1]),
            ]
        )
        options = {"x_scale": highest - lowest, "ftol": TOLERANCE, "xtol": TOLERANCE}
        return optimize.least_squares(residual, start.clip(lowest, highest), bounds=(lowest, highest), **options)

    x = min(map(fit, START_ANTIRESONANCES_HZ), key=lambda result: result.cost).x
    return true_inverse(Rig(_two_inertias(x), Sensors(filter_delay_s=float(x[-1])), PiGains(1.0, 1.0)), move)
