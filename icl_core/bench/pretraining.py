"""The generic model on the corpus's test systems, which no stage has seen."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from icl_core.jobs import SILENT, Job
from icl_core.model.generic.features import CHANNELS
from icl_core.model.generic.network import GenericModel
from icl_core.model.generic.predict import HEAD, responses
from icl_core.signals.arrays import Array, rms
from icl_core.training.generic import corpus
from icl_core.training.generic.behaviour_stage import retrieval_top1
from icl_core.training.generic.codec_stage import rmse
from icl_core.training.generic.corpus import BROADBAND_PAIR, LENGTH, NARROW_PAIR, QUERY_PAIR

PROMPTS = {"broadband": BROADBAND_PAIR, "narrow-band": NARROW_PAIR}
CODEC, ZERO = "codec", "predicting zero"
_STAND_INS = {"mechanism": "mechanism, or an exact linear fit", "blocks": "blocks, or a near-exact earlier fit"}


@dataclass(frozen=True, eq=False)
class Scores:
    """One entry for each system."""

    numbers: range
    system_types: NDArray[np.str_]
    rmse: dict[str, Array]
    ablations: dict[str, Array]  # the RMSE of the head's channels, each alone, after a broadband prompt
    z: Tensor  # (systems, 3 pairs, system_dim)


@torch.no_grad()
def backbone_outputs(model: GenericModel, example: corpus.Example) -> tuple[Tensor, Tensor, Tensor]:
    """The reconstructed signals (inputs, then outputs), each pair's z, and the query's response given each pair."""
    backbone = model.backbone
    tokens = backbone.encode(torch.from_numpy(np.concatenate([example.x, example.y])).float())
    z = backbone.embed(*tokens.chunk(2))
    responses = backbone.predict(z, tokens[QUERY_PAIR].expand(len(z), -1, -1))
    return backbone.decode(tokens, LENGTH), z, backbone.decode(responses, LENGTH)


def score_systems(model: GenericModel, count: int = len(corpus.TEST), job: Job = SILENT) -> Scores:
    numbers = corpus.TEST[:count]
    types, embeddings, errors, ablations = [], [], [], []
    for done, number in enumerate(numbers):
        job.report("Unseen systems", done / len(numbers))
        example = corpus.generate(number)
        query, answer = example.x[QUERY_PAIR], example.y[QUERY_PAIR]
        rebuilt, z, direct = backbone_outputs(model, example)
        row = {CODEC: float(rmse(rebuilt, torch.from_numpy(np.concatenate([example.x, example.y])).float()).mean())}
        for name, pair in PROMPTS.items():
            head, *alone = responses(model, example.x[pair], example.y[pair], query, [HEAD, *CHANNELS])
            row[f"direct path, {name}"] = rms(direct[pair].numpy() - answer)
            row[f"solve head, {name}"] = rms(head - answer)
            if pair == BROADBAND_PAIR:
                ablations.append({channel: rms(y - answer) for channel, y in zip(CHANNELS, alone, strict=True)})
        errors.append(row | {ZERO: rms(answer)})
        types.append(example.system_type)
        embeddings.append(z)
    return Scores(numbers, np.array(types), _columns(errors), _columns(ablations), torch.stack(embeddings))


def _columns(rows: list[dict[str, float]]) -> dict[str, Array]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def summarise(scores: Scores) -> dict[str, object]:
    nonlinear = scores.system_types == "nonlinear"

    def spread(errors: Array) -> dict[str, float]:
        return {
            "mean": float(errors.mean()),
            "LTI": float(errors[~nonlinear].mean()),
            "NTI": float(errors[nonlinear].mean()),
            "median": float(np.median(errors)),
            "95th percentile": float(np.quantile(errors, 0.95)),
        }

    def top1(first: int, second: int) -> dict[str, float]:
        return {"top-1": retrieval_top1(scores.z[:, first], scores.z[:, second]), "chance": 1 / len(scores.numbers)}

    return {
        "systems": len(scores.numbers),
        "rmse": {name: spread(errors) for name, errors in scores.rmse.items()},
        "rmse_of_each_channel_alone": {
            _STAND_INS.get(name, name): spread(errors) for name, errors in scores.ablations.items()
        },
        "retrieval": {f"query pair to {name} pair": top1(QUERY_PAIR, pair) for name, pair in PROMPTS.items()},
    }
