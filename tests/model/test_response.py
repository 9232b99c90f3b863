import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from icl_core.errors import InputError
from icl_core.model.generic.network import load_generic_model
from icl_core.model.generic.predict import MAX_SAMPLES, predict_response


def noise(length, band, seed):
    values = signal.sosfilt(
        signal.butter(6, band, fs=1, output="sos"), np.random.default_rng(seed).normal(size=length + 50)
    )[:length]
    return values / values.std()


def resonance(frequency):
    return lambda x: signal.sosfilt(signal.cheby1(2, 2, frequency, fs=1, output="sos"), x)


def nrmse(predicted, true):
    return np.sqrt(np.mean((predicted - true) ** 2)) / true.std()


def duffing(x):
    y = np.zeros(len(x))
    for now in range(2, len(x)):
        y[now] = 1.55 * y[now - 1] - 0.92 * y[now - 2] - 0.012 * y[now - 1] ** 3 + 0.15 * x[now - 1]
    return y


@pytest.mark.parametrize(
    ("prompt_length", "query_length", "band"),
    [(40, 500, 0.4), (400, 7, 0.2), (3001, 40_003, 0.05), (16_384, 16_384, 0.01), (300_000, 100_000, 0.0003)],
)
def test_any_length_and_band(prompt_length, query_length, band):
    system = resonance(band / 3)
    x1, x2 = noise(prompt_length, band, 1), noise(query_length, band, 2)
    assert nrmse(predict_response(x1, system(x1), x2), system(x2)) < 0.01


@pytest.mark.parametrize(
    ("system", "limit"),
    [
        pytest.param(lambda x: -3 * x, 0.01, id="gain"),
        pytest.param(np.cumsum, 0.02, id="integrator"),
        pytest.param(lambda x: signal.sosfilt(signal.butter(3, 0.05, "high", fs=1, output="sos"), x), 0.01, id="high"),
        pytest.param(lambda x: resonance(0.05)(np.pad(x, (60, 0))[: len(x)]), 0.01, id="dead time"),
        pytest.param(lambda x: resonance(0.05)(np.tanh(2 * x)), 0.07, id="saturating input"),
        pytest.param(lambda x: resonance(0.05)(x).clip(-0.5, 0.5), 0.07, id="saturating output"),
        pytest.param(lambda x: resonance(0.05)(x - x.clip(-0.4, 0.4)), 0.07, id="dead zone"),
        pytest.param(duffing, 0.03, id="hardening spring"),
    ],
)
def test_kinds_of_system_from_a_noisy_prompt(system, limit):
    x1, x2 = noise(3000, 0.2, 1), noise(1500, 0.2, 2)
    y1 = system(x1)
    y1 += 0.01 * y1.std() * np.random.default_rng(3).normal(size=len(y1))
    assert nrmse(predict_response(x1, y1, x2), system(x2)) < limit


@settings(max_examples=8)
@given(st.integers(-150, 150), st.integers(-150, 150))
def test_units_do_not_matter(x_exponent, y_exponent):
    x1, x2 = noise(600, 0.1, 1), noise(300, 0.1, 2)
    y1 = np.tanh(resonance(0.03)(x1))
    x_unit, y_unit = 10.0**x_exponent, 10.0**y_exponent
    scaled = predict_response(x_unit * x1, y_unit * y1, x_unit * x2)
    assert nrmse(scaled / y_unit, predict_response(x1, y1, x2)) < 0.005


@pytest.mark.parametrize("size", [1e-2, 1e3])
def test_a_linear_system_stays_linear_far_from_the_prompts_size(size):
    system, x1, x2 = resonance(0.03), noise(2000, 0.1, 1), size * noise(1000, 0.1, 2)
    assert nrmse(predict_response(x1, system(x1), x2), system(x2)) < 0.01


def test_a_recording_around_an_operating_point_that_starts_in_motion():
    system, x1, x2 = resonance(0.02), noise(3000, 0.1, 1), noise(1000, 0.1, 2)
    predicted = predict_response(100 + x1[500:], system(x1)[500:] - 7, 100 + x2)
    assert nrmse(predicted + 7, system(x2)) < 0.02


def test_an_input_that_is_switched_on_from_zero():
    system, x2 = resonance(0.02), 5 + noise(500, 0.2, 2)
    for x1 in (5 + noise(1000, 0.2, 1), np.ones(500)):
        assert nrmse(predict_response(x1, system(x1), x2), system(x2)) < 0.02


def test_the_direct_path_alone_follows_at_any_band_and_length():
    for band, query_length in [(0.008, 10_000), (0.2, 50_000)]:
        system, x1, x2 = resonance(band / 2), noise(round(130 / band), band, 1), noise(query_length, band, 2)
        direct = predict_response(x1, system(x1), x2, method="icl-direct")
        assert 0.005 < nrmse(direct, system(x2)) < 0.4


def test_it_is_a_pure_function_of_lists_columns_or_integers():
    x1, x2 = (np.rint(1000 * noise(500, 0.1, seed)) for seed in (1, 2))
    y1 = np.rint(resonance(0.03)(x1))
    weights = {name: tensor.clone() for name, tensor in load_generic_model().state_dict().items()}
    for values in (x1, y1, x2):
        values.flags.writeable = False
    first = predict_response(x1, y1, x2)
    np.testing.assert_array_equal(predict_response(x1.tolist(), y1[:, None], x2.astype(np.int16)), first)
    assert all(tensor.equal(weights[name]) for name, tensor in load_generic_model().state_dict().items())


def test_trivial_cases():
    x = noise(100, 0.1, 1)
    assert predict_response(x, np.full(100, 2.0), x[:3]).tolist() == [2.0] * 3
    assert predict_response(x, 2 * x, []).shape == (0,)
    assert predict_response(x, 2 * x, [0.5]) == pytest.approx([1.0], abs=0.01)
    assert np.abs(predict_response(x, 2 * x, np.zeros(50))).max() < 0.01


_values = st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0])


@given(st.lists(st.tuples(_values, _values), min_size=16, max_size=60), st.lists(_values, max_size=20))
def test_any_numbers_give_a_finite_response_or_a_message(pair, query):
    try:
        response = predict_response(*np.transpose(pair), query)
    except InputError as error:
        assert "never changes" in str(error) or "same units" in str(error)
    else:
        assert response.shape == (len(query),) and np.isfinite(response).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y1": np.arange(19.0)}, "20 samples but y1 has 19"),
        ({"x1": [1, 2, 3], "y1": [1, 2, 3]}, "at least 16"),
        ({"x1": np.zeros(20)}, "never changes"),
        ({"x2": [1.0, np.nan]}, "x2 is nan at index 1"),
        ({"x2": [1e30]}, "same units"),
        ({"x2": ["fast"]}, "x2 is not a list of real numbers"),
        ({"x2": [1j]}, "x2 is not a list of real numbers"),
        ({"x1": np.ones((10, 2))}, r"shape \(10, 2\)"),
        ({"x2": np.broadcast_to(0.0, MAX_SAMPLES + 1)}, "the limit is 10,000,000"),
        ({"method": "physics"}, "icl, icl-direct"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        predict_response(**{"x1": np.arange(20.0), "y1": np.arange(20.0), "x2": [1.0]} | changes)


@pytest.mark.parametrize(
    ("query", "limit_v"), [("silverbox/query_multisine.csv", 0.0042), ("wiener-hammerstein/query.csv", 0.0434)]
)
def test_measured_systems_beat_linear_arx(measured_data, query, limit_v):
    path = measured_data / query
    (x1, y1), (x2, y2) = (
        np.loadtxt(run, delimiter=",", skiprows=1).T[1:] for run in (path.parent / "prompt.csv", path)
    )
    assert np.sqrt(np.mean((predict_response(x1[:8000], y1[:8000], x2) - y2)[50:] ** 2)) < limit_v
