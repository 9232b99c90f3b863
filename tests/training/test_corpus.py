import numpy as np
import pytest

from icl_core.model.generic.frame import bandwidth
from icl_core.training.generic import corpus, inputs, systems
from icl_core.training.generic.field import draw_case


@pytest.fixture(scope="module")
def examples():
    return [corpus.generate(number) for number in range(60)]


def test_the_test_systems_are_apart_from_the_rest():
    assert [*corpus.TRAINING, *corpus.VALIDATION, *corpus.TEST] == list(range(20_000))
    assert len(corpus.TEST) == 2000


def test_a_system_is_regenerated_from_its_number(examples, tmp_path):
    np.testing.assert_array_equal(corpus.generate(7).y, examples[7].y)
    np.testing.assert_array_equal(draw_case(7).y, draw_case(7).y)
    training, _ = corpus.load_corpus(corpus.CorpusConfig(systems=9, validation_systems=2), tmp_path)
    np.testing.assert_allclose(training[8][:, 1], examples[8].y, atol=1e-3)


def test_every_type_occurs_with_peak_one_in_band_and_stable(examples):
    assert {example.system_type for example in examples} == set(systems.SYSTEM_TYPES)
    assert {name for example in examples for name in example.input_types} == {f.__name__ for f in inputs.INPUT_TYPES}
    for example in examples:
        assert example.x.shape == example.y.shape == (3, 16_384)
        assert len(set(example.input_types)) == 3
        np.testing.assert_allclose(np.abs(example.x).max(axis=1), 1)
        assert max(bandwidth(x, 0.85) for x in example.x) < 0.011
        assert np.abs(example.y).max() < 5


def test_the_lti_only_corpus_has_no_nonlinear_system():
    assert all(corpus.generate(number, nonlinear=False).system_type != "nonlinear" for number in range(6))


@pytest.mark.parametrize(
    ("changes", "level", "settled"),
    [
        ({}, 0.5, 0.5),
        ({"dead_zone": (-0.1, 0.2)}, 0.5, 0.3),
        ({"limit": 0.4}, -0.5, -0.4),
        ({"breakaway": 0.1, "sliding": 0.05}, 0.09, 0.0),
        ({"breakaway": 0.1, "sliding": 0.05}, 0.5, 0.45),
    ],
)
def test_each_nonlinearity_shows_in_the_step_response(changes, level, settled):
    plain = {"gain": 1.0, "dead_zone": (0.0, 0.0), "breakaway": 0.0, "sliding": 0.0, "limit": np.inf}
    system = systems.NonlinearSystem(lags=(0.05,), natural_rad=0.02, damping=1.1, **plain | changes)
    assert system.respond(np.full((1, 3000), level))[0, -1] == pytest.approx(settled, abs=1e-3)
