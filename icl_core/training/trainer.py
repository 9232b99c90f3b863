"""The one training loop: seeded, resumable after a kill, on CPU or CUDA, alone or under `torchrun`."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, distributed, nn

from icl_core.errors import InputError, ModelError
from icl_core.jobs import SILENT, Job
from icl_core.model.checkpoint import Config, load_checkpoint, save_checkpoint
from icl_core.training import ranks
from icl_core.training.curves import Curve, write_curves
from icl_core.training.optimiser import Muon

Losses = Callable[[np.random.Generator], Mapping[str, Tensor]]  # draws a batch; "loss" is minimised, the rest logged
Validate = Callable[[], Mapping[str, float]]

_STATE_KIND = "training-state"
_STATE_FILE = "state.safetensors"
_CURVE_POINTS = 100
_WARM_UP = 0.03  # shares of the run
_COOL_DOWN = 0.6
_MAX_BAD_STEPS = 20


class Schedule(Config):
    steps: PositiveInt = 1000
    minutes: PositiveFloat | None = None  # cool down and stop by then if the steps take longer; not repeatable
    batch: PositiveInt = 32  # per process
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.01
    clip_norm: PositiveFloat = 1.0
    optimiser: Literal["adamw", "muon"] = "adamw"  # "muon" takes the weights of linear layers, and AdamW the rest
    bfloat16: bool = False  # for Muon and the stage's large products, where the processor has it
    validations: int = Field(default=10, ge=1, le=_CURVE_POINTS)
    save_every_s: NonNegativeFloat = 30.0
    seed: NonNegativeInt = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"

    def uses_bfloat16(self, device: torch.device) -> bool:
        """Emulated, it is twenty times slower than float32."""
        if device.type == "cuda":
            return self.bfloat16 and torch.cuda.is_bf16_supported(including_emulation=False)
        return self.bfloat16 and any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)

    def mixed_precision(self, device: torch.device) -> torch.autocast:
        return torch.autocast(device.type, torch.bfloat16, enabled=self.uses_bfloat16(device))


@dataclass
class _History:
    steps: int = 0
    wall_s: float = 0.0
    cpu_s: float = 0.0
    curve: Curve = field(default_factory=list)
    validation: dict[str, float] = field(default_factory=dict)

    def fraction(self, schedule: Schedule) -> float:
        by_clock = self.wall_s / (60 * schedule.minutes) if schedule.minutes else 0.0
        return ranks.agree_on(min(1.0, max(self.steps / schedule.steps, by_clock)))


class _Objective(nn.Module):
    """Makes the losses a module's forward pass, which is what DDP synchronises."""

    def __init__(self, model: nn.Module, losses: Losses) -> None:
        super().__init__()
        self.model, self.losses = model, losses

    def forward(self, rng: np.random.Generator) -> dict[str, Tensor]:
        return dict(self.losses(rng))


def fit(
    model: nn.Module,
    losses: Losses,
    schedule: Schedule,
    run_dir: Path | None = None,
    *,
    validate: Validate | None = None,
    label: str = "Training",
    job: Job = SILENT,
) -> dict[str, Any]:
    """Train the parameters of `model` that require gradients, in place, and return the training record.

    Each step's randomness depends only on the seed, the step and the rank, so a run resumed from `run_dir` ends with
    the same weights as one that was never stopped.
    """
    device = ranks.pick_device(schedule.device)
    optimisers = _optimisers(model.to(device), schedule)
    history = _restore(run_dir / _STATE_FILE, model, optimisers) if run_dir else _History()
    objective: nn.Module = _Objective(model, losses)
    if ranks.is_distributed():
        objective = nn.parallel.DistributedDataParallel(objective, find_unused_parameters=True)
    recent: dict[str, list[float]] = defaultdict(list)
    saved_s, bad_steps = history.wall_s, 0
    fraction = history.fraction(schedule)
    while fraction < 1:
        started_s, started_cpu_s = time.monotonic(), time.process_time()
        rate = schedule.learning_rate * _rate_factor(fraction, schedule.steps)
        figures = _step(objective, optimisers, rate, schedule, history.steps)
        bad_steps = 0 if figures else bad_steps + 1
        if bad_steps >= min(_MAX_BAD_STEPS, schedule.steps):
            raise ModelError(f"Training diverged at step {history.steps}. Start again with a lower learning rate.")
        for name, value in figures.items():
            recent[name].append(value)
        history.steps += 1
        history.wall_s += time.monotonic() - started_s
        history.cpu_s += time.process_time() - started_cpu_s
        before, fraction = fraction, history.fraction(schedule)
        validating = int(fraction * schedule.validations) > int(before * schedule.validations)
        if validating or int(fraction * _CURVE_POINTS) > int(before * _CURVE_POINTS):
            _log(history, recent, model, validate if validating else None)
        if run_dir and ranks.rank() == 0 and (fraction >= 1 or history.wall_s - saved_s >= schedule.save_every_s):
            _store(run_dir, model, optimisers, history)
            saved_s = history.wall_s
        job.report(label, fraction, figures.get("loss"))
    model.eval()
    if run_dir and ranks.rank() == 0:
        write_curves(history.curve, run_dir, plot=True)
    processes = distributed.get_world_size() if ranks.is_distributed() else 1
    setting = {"device": device.type, "processes": processes, "torch": str(torch.__version__)}
    return {"schedule": schedule.model_dump(mode="json"), **setting, **asdict(history)}


def _rate_factor(fraction: float, steps: int) -> float:
    return min((fraction + 1 / steps) / _WARM_UP, 1.0, (1 - fraction) / _COOL_DOWN)


def _optimisers(model: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    linear = {id(layer.weight) for layer in model.modules() if isinstance(layer, nn.Linear)}
    matrices = [parameter for parameter in trained if id(parameter) in linear]
    others = [parameter for parameter in trained if id(parameter) not in linear]
    rate, decay = schedule.learning_rate, schedule.weight_decay
    optimisers: list[torch.optim.Optimizer] = []
    if matrices and schedule.optimiser == "muon":
        dtype = torch.bfloat16 if schedule.uses_bfloat16(matrices[0].device) else torch.float32
        optimisers.append(Muon(matrices, rate, decay, dtype))
    elif matrices:
        optimisers.append(torch.optim.AdamW(matrices, rate, (0.9, 0.98), weight_decay=decay, fused=True))
    if others:
        optimisers.append(torch.optim.AdamW(others, rate, (0.9, 0.98), weight_decay=0.0, fused=True))
    return optimisers


def _step(
    objective: nn.Module, optimisers: list[torch.optim.Optimizer], rate: float, schedule: Schedule, step: int
) -> dict[str, float]:
    """Take one step and return its figures, or nothing if its gradient was not finite and it was skipped."""
    rng = np.random.default_rng([schedule.seed, step, ranks.rank()])
    torch.manual_seed(int(rng.integers(2**62)))
    objective.train().zero_grad()
    with torch.enable_grad():
        figures = objective(rng)
        figures["loss"].backward()
    if not math.isfinite(nn.utils.clip_grad_norm_(objective.parameters(), schedule.clip_norm)):
        return {}
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return {name: value.item() for name, value in figures.items()}


def _log(history: _History, recent: dict[str, list[float]], model: nn.Module, validate: Validate | None) -> None:
    point = {"step": history.steps} | {name: float(np.mean(values)) for name, values in recent.items()}
    recent.clear()
    if validate:
        model.eval()
        with torch.no_grad():
            history.validation = {name: float(value) for name, value in validate().items()}
        point |= {f"validation_{name}": value for name, value in history.validation.items()}
    history.curve.append(point)


def _store(run_dir: Path, model: nn.Module, optimisers: list[torch.optim.Optimizer], history: _History) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
    run_dir.mkdir(parents=True, exist_ok=True)
    save_checkpoint(run_dir / _STATE_FILE, _STATE_KIND, tensors, {}, asdict(history))
    write_curves(history.curve, run_dir, plot=False)


def _restore(path: Path, model: nn.Module, optimisers: list[torch.optim.Optimizer]) -> _History:
    if not path.exists():
        return _History()
    saved = load_checkpoint(path, _STATE_KIND)
    weights: dict[str, Tensor] = {}
    states: list[dict[int, dict[str, Tensor]]] = [defaultdict(dict) for _ in optimisers]
    try:
        for key, tensor in saved.tensors.items():
            owner, name = key.split("/", 1)
            if owner == "model":
                weights[name] = tensor
            else:
                index, name = name.split("/")
                states[int(owner)][int(index)][name] = tensor
        model.load_state_dict(weights)
    except (IndexError, RuntimeError) as error:
        raise InputError(f"{path.parent} holds a run of another model. Choose a new folder.") from error
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(state)})
    return _History(**saved.record)
