import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import save_file

from icl_core.errors import ModelError
from icl_core.model.checkpoint import bundled_weights, load_checkpoint, save_checkpoint
from icl_core.model.generic.network import load_generic_model


@pytest.fixture(scope="module")
def bundled():
    return load_checkpoint(bundled_weights("generic"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "small.safetensors"
    save_checkpoint(path, "codec", {"matrix": torch.arange(64.0).reshape(8, 8)}, {"width": 8}, {"steps": 3})
    return path


def test_a_file_keeps_its_tensors_config_and_record(small):
    saved = load_checkpoint(small, "codec")
    assert (saved.config, saved.record) == ({"width": 8}, {"steps": 3})
    assert saved.tensors["matrix"].flatten().tolist() == list(range(64))


def test_the_bundled_weights_are_small():
    assert bundled_weights("generic").stat().st_size < 12e6
    assert sum(path.stat().st_size for path in bundled_weights("generic").parent.iterdir()) < 25e6


@given(st.data())
def test_a_flipped_bit_never_changes_the_model_unnoticed(small, tmp_path, data):
    content = bytearray(small.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    (path := tmp_path / "flipped.safetensors").write_bytes(content)
    try:
        saved = load_checkpoint(path)
    except ModelError as error:
        assert str(path) in str(error)
    else:  # the bit was in the training record
        assert saved.config == {"width": 8}
        assert saved.tensors["matrix"].flatten().tolist() == list(range(64))


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_file_is_called_damaged(small, tmp_path, kept):
    (path := tmp_path / "cut.safetensors").write_bytes(small.read_bytes()[:kept])
    with pytest.raises(ModelError, match="damaged"):
        load_generic_model(path)


def test_other_files_are_refused_by_name(small, tmp_path):
    torch.save({"matrix": torch.ones(2)}, tmp_path / "pickled.pt")
    save_file({"matrix": torch.ones(2)}, tmp_path / "foreign.safetensors")
    with safe_open(small, "pt") as file:
        header = json.loads(file.metadata()["icltune"]) | {"format_version": 2}
    save_file({}, tmp_path / "newer.safetensors", {"icltune": json.dumps(header)})
    for path, message in [
        (tmp_path / "absent.safetensors", "no weights file"),
        (tmp_path, "no weights file"),
        (tmp_path / "pickled.pt", "not a weights file"),
        (tmp_path / "foreign.safetensors", "not written by icltune"),
        (tmp_path / "newer.safetensors", "newer icltune"),
        (small, "holds codec weights, but generic weights are needed"),
    ]:
        with pytest.raises(ModelError, match=message):
            load_generic_model(path)


def test_weights_that_do_not_fit_their_config_are_refused(bundled, tmp_path):
    fewer = {name: tensor for name, tensor in bundled.tensors.items() if name != "head.read.bias"}
    for tensors, config, message in [
        (bundled.tensors, bundled.config | {"head": {"width": 7}}, "has shape"),
        (bundled.tensors, bundled.config | {"colour": "red"}, "bad colour"),
        (bundled.tensors | {"extra": torch.ones(1)}, bundled.config, "no tensor extra"),
        (fewer, bundled.config, "lacks the tensor head.read.bias"),
    ]:
        save_checkpoint(tmp_path / "odd.safetensors", "generic", tensors, config, {})
        with pytest.raises(ModelError, match=message):
            load_generic_model(tmp_path / "odd.safetensors")


def test_diverged_weights_do_not_replace_a_good_file(small):
    before = small.read_bytes()
    with pytest.raises(ModelError, match="not finite"):
        save_checkpoint(small, "codec", {"matrix": torch.tensor([torch.nan])}, {}, {})
    assert small.read_bytes() == before
