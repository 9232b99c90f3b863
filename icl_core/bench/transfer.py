"""The paper's claim on real measurements: finetune the direct path on some machines, and test it on the others."""

import copy
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch
from torch import Tensor

from icl_core.bench.measured import MeasuredRun, read_machines
from icl_core.bench.paper import ADAPTED_LAYERS, FIRST_LAYERS, Table
from icl_core.identification.preparation import prepare
from icl_core.jobs import SILENT, Job
from icl_core.model.backbone import Backbone
from icl_core.model.generic.network import load_generic_model
from icl_core.model.motor.direct import DirectPath
from icl_core.model.motor.network import load_motor_model
from icl_core.model.threads import one_thread
from icl_core.training.finetune import Layer
from icl_core.training.motor.corpus import stored_pair
from icl_core.training.motor.direct_stage import MOVE_SAMPLES, move_signals
from icl_core.training.trainer import Schedule, fit
from icl_core.workflow.learning.finetune import EPOCHS

FOLDS = 3  # machines take turns, in the order of their names
CROPS = 4  # a step
BOTH_BLOCKS = Layer("backbone.", 1e-3)  # one layer could do nothing among random ones


class _Machine:
    def __init__(self, runs: Sequence[MeasuredRun]) -> None:
        self.first, *self.queries = runs
        self.prompt = prepare([self.first.capture])
        self.pair = stored_pair(self.prompt).float()
        self.moves = [torch.cat(move_signals(self.prompt, q.move, q.smooth(q.capture.iq_a))) for q in self.queries]

    def gain(self, backbone: Backbone) -> float:
        path = DirectPath.of(backbone, self.prompt)
        return geometric_mean(query.gain(self.first, path.table(query.move).iq_a) for query in self.queries)

    def loss(self, backbone: Backbone, rng: np.random.Generator) -> Tensor:
        """On crops of one of its runs, half of them mirrored."""
        move, signs = self.moves[rng.integers(len(self.moves))], torch.tensor([[1.0], [-1.0]])
        starts = rng.integers(max(move.shape[1] - MOVE_SAMPLES, 0) + 1, size=CROPS)
        crops = torch.stack([move[:, at : at + MOVE_SAMPLES] * signs[n % 2] for n, at in enumerate(starts)])
        z = backbone.embed(*backbone.read(signs * self.pair[0], signs * self.pair[1])).repeat(CROPS // 2, 1)
        return (backbone.respond(z, crops[:, 0]) - crops[:, 1]).square().mean().log() / 2


def _finetuned(start: Backbone, layer: Layer, machines: Sequence[_Machine], job: Job) -> Backbone:
    backbone = copy.deepcopy(start)
    for name, parameter in backbone.named_parameters("backbone"):
        parameter.requires_grad_(name.startswith(layer.name) and ".codec." not in name)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        return {"loss": machines[int(rng.integers(len(machines)))].loss(backbone, rng)}

    steps = EPOCHS * len(machines)
    fit(backbone, losses, Schedule(steps=steps, learning_rate=layer.learning_rate, device="cpu"), job=job)
    return backbone


@one_thread()
def transfer(folder: Path, job: Job = SILENT) -> Table:
    """Scored as `bench_measured` does, on machines that the finetune has not seen. No weights are kept."""
    machines = [_Machine(runs) for runs in read_machines(folder).values()]
    synthetic = load_generic_model().backbone
    torch.manual_seed(0)
    untrained = Backbone(synthetic.config)
    untrained.codec = synthetic.codec
    starts = {
        "no pretraining": (untrained, BOTH_BLOCKS),
        "synthetic systems": (synthetic, FIRST_LAYERS["icl-direct"]),
        "and simulated motors": (load_motor_model().backbone, ADAPTED_LAYERS["icl-direct"]),
    }
    table: Table = {}
    for name, (start, layer) in starts.items():
        after: list[float] = []
        for unseen in (machines[fold::FOLDS] for fold in range(FOLDS)):
            backbone = _finetuned(start, layer, [each for each in machines if each not in unseen], job)
            after += [machine.gain(backbone) for machine in unseen]
        before = geometric_mean(machine.gain(start) for machine in machines)
        table[name] = {"before": before, "finetuned": geometric_mean(after), "least": min(after), "most": max(after)}
    return table
