import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from icl_core.model.generic.network import load_generic_model


@pytest.fixture
def backbone():
    with torch.no_grad():
        yield load_generic_model().backbone


def tones(length):
    samples = torch.arange(length)
    return (0.5 * torch.sin(0.004 * samples) + 0.4 * torch.sin(0.017 * samples))[None]


@given(st.integers(1, 3000))
def test_any_length_gives_one_token_for_320_samples(backbone, length):
    tokens = backbone.encode(tones(length))
    assert tokens.shape == (1, math.ceil(length / 320), 128)
    assert backbone.codec.indices(tones(length)).shape == (1, math.ceil(length / 320), 8)
    assert (backbone.decode(tokens, length) - tones(length)).square().mean().sqrt() < 0.02


def test_the_prompt_decides_the_response_to_a_query_longer_than_any_in_training(backbone):
    chirp = torch.sin(2 * math.pi * torch.linspace(1e-4, 0.01, 16_384).cumsum(0))[None]
    query = tones(50_000)
    for kind in ("lowpass", "highpass"):
        sections = signal.butter(2, 0.0015, kind, fs=1, output="sos")
        y1, y2 = (torch.from_numpy(signal.sosfilt(sections, x)).float() for x in (chirp, query))
        assert (backbone(chirp, y1, query) - y2).std() < 0.25 * y2.std()


def test_bfloat16_agrees_with_float32(backbone):
    x = tones(8000)
    pair = backbone.encode(x), backbone.encode(0.5 * x.roll(30))

    def respond():
        return backbone.decode(backbone.predict(backbone.embed(*pair), pair[0]), 8000).float()

    with torch.autocast("cpu", torch.bfloat16):
        mixed = respond()
    assert (mixed - respond()).std() < 0.03 * mixed.std()
