"""The filter in Python against the machine's own table, and the compiled C against the Python."""

import math

import numpy as np
import pytest

from icl_core import AxisFilter, Profile, export_coefficients
from icl_core.bench.firmware.build import CompiledFilter, cortex_m4f_bytes
from icl_core.control.online.axis import planned
from icl_core.errors import InputError
from icl_core.files.export.c_source import CSource
from icl_core.signals.arrays import rms


def there_and_back(rate_hz, start_rad=3.0):
    """Rests, reversals, and a speed beyond the capture's."""
    time_s = np.arange(round(2 * rate_hz)) / rate_hz
    swing = np.sin(np.pi * np.clip((time_s - 0.2) / 1.4, 0, 1)) ** 2
    return Profile(time_s, 90 * swing * np.sin(9 * time_s)).starting_at(start_rad)


def targets_of(move):
    return planned(move, move.time_s, move.period_s)


def stepped(axis, targets):
    return np.array([axis.step(*target) for target in targets.tolist()])


@pytest.fixture(scope="module")
def compiled(known, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    export_coefficients(folder / "axis.h", known)
    try:
        return CompiledFilter(folder)
    except InputError:
        pytest.skip("no C compiler")


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("start_rad", [3.0, -500.0, None])
def test_the_filter_is_the_model_that_tables_come_from(machine_with, coupled, start_rad):
    known = machine_with(coupled)
    machine, move = known.learned, there_and_back(2000, start_rad or 0.0)
    move = move if start_rad else Profile(move.time_s, move.velocity_rad_s)
    fine = machine.fine_move(move)
    motion = machine.motion(move, fine)
    position_rad = np.nan * motion.speed if start_rad is None else motion.position * known.prompt.position_unit_rad
    targets = np.column_stack([position_rad, fine.step_velocity_rad_s, fine.acceleration_rad_s2])
    wanted_a = machine.effort(motion) * known.prompt.effort_a
    assert np.abs(stepped(AxisFilter(known, fine.step_s), targets) - wanted_a).max() < 0.005 * rms(wanted_a)


@pytest.mark.parametrize("rate_hz", [60, 1000])
def test_as_a_method_it_is_close_to_the_table(machine_with, rate_hz):
    known, move = machine_with(waves=False), there_and_back(rate_hz)
    table, filtered = known.table(move), known.table(move, "filter")
    assert (filtered.method, filtered.model_hash, len(filtered)) == ("filter", known.model_hash, len(move))
    assert rms(filtered.iq_a - table.iq_a) < 0.05 * rms(table.iq_a)


@pytest.mark.parametrize("rate_hz", [100, 1000, 20_000])
def test_the_c_gives_the_pythons_current(known, compiled, rate_hz):
    targets = targets_of(there_and_back(rate_hz))
    wanted_a = stepped(AxisFilter(known, 1 / rate_hz), targets)
    assert np.abs(compiled.currents_a(targets, 1 / rate_hz) - wanted_a).max() < 1e-3 * rms(wanted_a)


@pytest.mark.parametrize("rate_hz", [100, 20_000])
def test_the_stiffest_load_settles_at_any_rate(machine_with, tmp_path, rate_hz, _compiler):
    known = machine_with(waves=False, log_antiresonance=math.log(24.0), log_damping=math.log(0.01), backlash=0.0)
    export_coefficients(tmp_path / "axis.h", known)
    move = Profile(np.array([0.0, 0.1, 0.15, 10.0]), np.array([0.0, 0.0, 30.0, 30.0])).resampled(rate_hz)
    current_a = CompiledFilter(tmp_path).currents_a(targets_of(move), 1 / rate_hz)
    steady_a = np.interp(30.0, known.learned.speed_rad_s, known.learned.friction_a) + known.learned.offset_a
    assert current_a[-rate_hz:] == pytest.approx(steady_a, rel=0.01)


def test_a_position_may_wrap_even_at_several_turns_a_step(known, compiled):
    time_s = np.arange(300) / 100
    targets = targets_of(Profile(time_s, 900 * np.sin(time_s) ** 2).starting_at(1.0))
    wrapped = targets.copy()
    wrapped[:, 0] %= math.tau
    wanted_a = stepped(AxisFilter(known, 0.01), targets)
    assert np.abs(compiled.currents_a(wrapped, 0.01) - wanted_a).max() < 1e-4 * rms(wanted_a)


def test_it_is_as_exact_after_a_million_turns(machine_with, tmp_path, run_c):
    known = machine_with()
    export_coefficients(tmp_path / "axis.h", known)
    found_a = run_c(
        """icl_axis_state state; int tick;
        icl_axis_init(&state, 0.01f, 0.0f);
        for (tick = 0; tick < 100000; tick++) icl_axis_step(&state, 0.0f, 6283.1853f, 0.0f);
        SHOW(state.target.whole + icl_axis_model_values.origin);
        icl_axis_step(&state, 0.0f, NAN, 0.0f);
        for (tick = 1; tick < 200; tick++)
            SHOW(icl_axis_step(&state, (float)(tick % 100) * 0.06283185f, 6.283185f, 0.0f));
        """,
        "-O2",
    )
    axis = AxisFilter(known, 0.01, 1e6 * math.tau)
    wanted_a = [axis.step((1e6 + tick / 100) * math.tau, math.tau, 0.0) for tick in range(1, 200)]
    assert found_a[0] == 1e6
    assert np.abs(found_a[1:] - wanted_a).max() < 1e-4 * np.ptp(wanted_a)


@pytest.mark.parametrize("flags", [[], ["-ffast-math"]])
def test_bad_numbers_give_a_safe_current_and_leave_no_trace(known, tmp_path, flags, _compiler):
    export_coefficients(tmp_path / "axis.h", known)
    compiled, good = CompiledFilter(tmp_path, *flags), targets_of(there_and_back(1000))
    wild = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 3e38, 1e14, -1e14, 1e-40, 0.0, 5.0], (3000, 3))
    assert np.isfinite(compiled.currents_a(wild, 1e-3)).all()
    assert np.isfinite(stepped(AxisFilter(known, 1e-3), wild)).all()

    damaged = good.copy()
    damaged[50, 0], damaged[60, 1], damaged[70, 2], damaged[-100, 1] = np.nan, np.inf, np.nan, np.nan
    found_a, wanted_a = compiled.currents_a(damaged, 1e-3), compiled.currents_a(good, 1e-3)
    assert found_a[51:-100] == pytest.approx(wanted_a[51:-100], abs=1e-4)
    assert found_a[-100] == pytest.approx(AxisFilter(known, 1e-3).step(good[-100, 0], 0.0, 0.0), abs=1e-4)


def test_a_bad_period_is_refused(known, tmp_path, run_c):
    export_coefficients(tmp_path / "axis.h", known)
    for period_s in (0.0, -1.0, 1000.0, math.nan):
        with pytest.raises(InputError, match="period"):
            AxisFilter(known, period_s)
    found = run_c(
        """icl_axis_state state; const float periods[] = {0.0f, -1.0f, 1000.0f, NAN}; int each;
        for (each = 0; each < 4; each++) {
            SHOW(icl_axis_init(&state, periods[each], NAN));
            SHOW(icl_axis_step(&state, NAN, 50.0f, 1000.0f));
        }"""
    )
    assert found == pytest.approx([0.0, known.learned.parameters.offset * known.prompt.effort_a] * 4)


def test_the_clamp_is_the_captures_unless_a_macro_overrides_it(machine_with, chirp, known, tmp_path, run_c):
    body = "icl_axis_state s; icl_axis_init(&s, 1e-3f, 0.0f); SHOW(icl_axis_step(&s, 0.0f, -9.0f, -1e5f));"
    limited = machine_with(capture=chirp(current_limit_a=2.5))
    assert "not clamped" not in " ".join(export_coefficients(tmp_path / "axis.h", limited))
    assert (run_c(body), run_c(body, "-DICL_AXIS_CURRENT_LIMIT_A=1")) == (-2.5, -1.0)
    assert AxisFilter(limited, 1e-3).step(0.0, -9.0, -1e5) == -2.5

    assert "not clamped" in " ".join(export_coefficients(tmp_path / "axis.h", known))
    assert "NOT CLAMPED" in (tmp_path / "axis.h").read_text()
    assert run_c(body) < -50


def test_the_measured_ripple_replaces_the_targets(known, tmp_path, run_c):
    export_coefficients(tmp_path / "axis.h", known)
    body = """icl_axis_state s; icl_axis_init(&s, 1e-3f, 1.0f);
        SHOW(icl_axis_step(&s, 1.0f, 0.0f, 0.0f));
        SHOW(icl_axis_ripple_a(&s, 1.0f)); SHOW(icl_axis_ripple_a(&s, 1.2f));"""
    whole_a, *nothing = run_c(body)
    rest_a, here_a, there_a = run_c(body, "-DICL_AXIS_MEASURED_RIPPLE=1")
    ripples = [ripple for ripple in known.learned.ripples if ripple.periodic and not ripple.in_inertia]
    assert nothing == [0.0, 0.0]
    assert rest_a + here_a == pytest.approx(whole_a, abs=1e-5)
    assert there_a == pytest.approx(sum(r.amplitude * math.sin(r.order * 1.2 + r.phase_rad) for r in ripples), abs=1e-4)


def test_it_fits_a_cortex_m4f(known, tmp_path):
    export_coefficients(tmp_path / "axis.h", known)
    if (sizes := cortex_m4f_bytes(tmp_path)) is None:
        pytest.skip("no arm-none-eabi-gcc")
    assert 500 < sizes[0] <= 4096
    assert 0 < sizes[1] <= 256


def test_python_that_has_no_c_is_refused():
    with pytest.raises(NotImplementedError, match=r"value \*\* 2"):
        CSource("icl", [], [], {}).text([squared])


def squared(value: float) -> float:
    return value**2
