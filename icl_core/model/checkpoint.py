"""Weights files: safetensors that carry their kind, config, training record, format version and content hash."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from icl_core.errors import ModelError
from icl_core.storage import replacing

FORMAT_VERSION = 1
_HEADER_KEY = "icltune"


class Config(BaseModel):
    """Base of every model and training config: immutable, and a misspelt field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class _Header(BaseModel):
    format_version: int
    kind: str
    config: dict[str, Any]
    record: dict[str, Any]
    content_hash: str


@dataclass(frozen=True, eq=False)
class Checkpoint:
    path: Path
    kind: str
    config: dict[str, Any]
    record: dict[str, Any]  # how the weights were trained
    tensors: dict[str, Tensor]
    content_hash: str  # SHA-256 of the kind, config and tensors: equal hashes predict alike

    def config_as[C: BaseModel](self, config_type: type[C]) -> C:
        try:
            return config_type.model_validate(self.config)
        except ValidationError as error:
            raise self._mismatch(f"its config has {describe_invalid(error)}") from error

    def build[C: BaseModel, M: nn.Module](self, module_type: Callable[[C], M], config_type: type[C]) -> M:
        """The stored module, ready for inference."""
        return self.load_into(module_type(self.config_as(config_type))).eval()

    def load_into[M: nn.Module](self, module: M, *, partial: bool = False) -> M:
        """Copy the tensors into `module`. With `partial`, the file may hold only some of them, as a finetune does."""
        wanted = module.state_dict()
        for name, tensor in self.tensors.items():
            if name not in wanted:
                raise self._mismatch(f"the model has no tensor {name}")
            if tensor.shape != wanted[name].shape:
                raise self._mismatch(f"{name} has shape {tuple(tensor.shape)}, not {tuple(wanted[name].shape)}")
        if not partial and (missing := wanted.keys() - self.tensors.keys()):
            raise self._mismatch(f"it lacks the tensor {min(missing)}")
        module.load_state_dict(self.tensors, strict=False)
        return module

    def _mismatch(self, reason: str) -> ModelError:
        return ModelError(f"{self.path} does not fit this model: {reason}. Use weights made for it.")


def describe_invalid(error: ValidationError) -> str:
    """The first complaint about a config, in one phrase."""
    first = error.errors()[0]
    return f"a bad {'.'.join(map(str, first['loc'])) or 'value'} ({first['msg']})"


def bundled_weights(name: str) -> Path:
    return Path(str(files("icl_resources") / "weights" / f"{name}.safetensors"))


def save_checkpoint(
    path: str | os.PathLike[str],
    kind: str,
    tensors: Mapping[str, Tensor],
    config: BaseModel | Mapping[str, Any],
    record: Mapping[str, Any],
    *,
    half: bool = False,
) -> str:
    """Write the file whole or not at all, and return its content hash. `half` stores float32 matrices as float16."""
    stored = {name: _for_storage(tensor, half) for name, tensor in tensors.items()}
    for name, tensor in stored.items():
        if not tensor.isfinite().all():
            raise ModelError(f"{name} is not finite, so {path} was not written. Train with a lower learning rate.")
    fields = config.model_dump(mode="json") if isinstance(config, BaseModel) else json.loads(json.dumps(dict(config)))
    content_hash = _content_hash(kind, fields, stored)
    header = _Header(
        format_version=FORMAT_VERSION, kind=kind, config=fields, record=dict(record), content_hash=content_hash
    )
    with replacing(path) as scratch:
        scratch.write_bytes(save(stored, {_HEADER_KEY: json.dumps(header.model_dump(mode="json"))}))
    return content_hash


def load_checkpoint(path: str | os.PathLike[str], *kinds: str) -> Checkpoint:
    """Read and verify a weights file, which must be of one of `kinds` if any are given."""
    path = Path(path)
    if not path.is_file():
        raise ModelError(f"There is no weights file at {path}.")
    damaged = f"{path} is damaged or is not a weights file. Restore it from a copy, or reinstall if it is bundled."
    try:
        with safe_open(path, framework="pt") as file:
            header = _read_header(path, file.metadata() or {})
            # Cloned, so that the file is not left mapped and can be replaced.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise ModelError(damaged) from error
    if _content_hash(header.kind, header.config, tensors) != header.content_hash:
        raise ModelError(damaged)
    if kinds and header.kind not in kinds:
        raise ModelError(f"{path} holds {header.kind} weights, but {' or '.join(kinds)} weights are needed here.")
    return Checkpoint(path, header.kind, header.config, header.record, tensors, header.content_hash)


def _read_header(path: Path, metadata: Mapping[str, str]) -> _Header:
    if _HEADER_KEY not in metadata:
        raise ModelError(f"{path} was not written by icltune. Use a file from `icltune train` or `icltune finetune`.")
    fields = json.loads(metadata[_HEADER_KEY])
    if fields["format_version"] > FORMAT_VERSION:
        raise ModelError(
            f"{path} has weights format {fields['format_version']}, from a newer icltune. Upgrade icltune."
        )
    return _Header.model_validate(fields)


def _for_storage(tensor: Tensor, half: bool) -> Tensor:
    halve = half and tensor.dtype == torch.float32 and tensor.ndim > 1
    return tensor.detach().to("cpu", torch.float16 if halve else tensor.dtype, copy=True).contiguous()


def _content_hash(kind: str, config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps([kind, config], sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
