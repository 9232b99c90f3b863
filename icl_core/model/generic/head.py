"""The solve head: a prior from z, a closed-form solve on the prompt, and revisions of that prior.

Shapes: B batch, K features, C channels. The head sees signals only through their K × K moments.
"""

from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from icl_core.model.checkpoint import Config
from icl_core.model.generic.features import CHANNELS, EXCESS_LEVELS, FACTS, FEATURES
from icl_core.model.generic.fitting import EXACT

_C, _EXCESS = len(CHANNELS), len(EXCESS_LEVELS)
_PAIRS = _C * (_C - 1) // 2
_Z_DIM = 8  # z is narrowed to this: the head has few examples to learn from
_RIDGE = 1e-11  # of the diagonal, so that the Cholesky factor exists for identical channels


class HeadConfig(Config):
    width: PositiveInt = 64
    rounds: PositiveInt = 3


class Evidence(NamedTuple):
    z: Tensor  # (B, system_dim)
    facts: Tensor  # (B, FACTS), float64 like the moments
    prompt: Tensor  # (B, K + 1, K + 1): moments of the features and the output
    query: Tensor  # (B, K, K): moments of the features for the new input


def squared_error(moments: Tensor, weights: Tensor) -> Tensor:
    """(B, K + 1, K + 1), (B, K) -> (B,): the mean square of what the weighted features miss of the output."""
    signed = nn.functional.pad(weights, (0, 1), value=-1.0)
    return torch.einsum("bi,bij,bj->b", signed, moments, signed).clamp_min(0)


def _log_ratio(above: Tensor, below: Tensor) -> Tensor:
    return ((above + 1e-12) / (below + 1e-12)).log().clamp(-16, 8) / 4


def _distances(moments: Tensor) -> Tensor:
    """The mean square difference of each two signals."""
    energy = moments.diagonal(dim1=1, dim2=2)
    return (energy[:, :, None] + energy[:, None, :] - 2 * moments).clamp_min(0)


class SolveHead(nn.Module):
    def __init__(self, config: HeadConfig, system_dim: int) -> None:
        super().__init__()
        width = config.width
        self.system = nn.Sequential(nn.LayerNorm(system_dim), nn.Dropout(0.2), nn.Linear(system_dim, _Z_DIM))
        self.read = nn.Linear(_Z_DIM + FACTS + _C + 2 + _PAIRS + FEATURES, width)
        self.revisions = nn.ModuleList(nn.Linear(2 * FEATURES + 1, width) for _ in range(config.rounds - 1))
        self.prior = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 2 * FEATURES))
        nn.init.zeros_(self.prior[-1].weight)  # type: ignore[arg-type]

    def forward(self, evidence: Evidence) -> Tensor:
        """The features' weights, (B, K)."""
        z, facts, prompt, query = evidence
        gaps, independent, shape = facts[:, : _C - 1].asinh(), facts[:, _C - 1, None], facts[:, _C:]
        energy, output = prompt.diagonal(dim1=1, dim2=2).split([FEATURES, 1], dim=1)
        misses = _distances(prompt)[:, :_C, -1] + EXACT**2 * output
        noise = misses.amin(dim=1, keepdim=True)
        query_energy = query.diagonal(dim1=1, dim2=2)
        first, second = torch.triu_indices(_C, _C, 1)
        clues = [
            gaps / 4,
            (independent / 200).log(),
            (shape + 1e-6).log() / 2,
            _log_ratio(misses, noise),
            _log_ratio(noise, output),
            _log_ratio(output, torch.ones_like(output)),
            _log_ratio(_distances(query)[:, first, second], query_energy[:, :_C].median(dim=1, keepdim=True).values),
            _log_ratio(query_energy, energy + 0.01 * output),
        ]
        state = self.read(torch.cat([self.system(z), torch.cat(clues, dim=1).float()], dim=1))
        information = prompt * (independent / noise)[:, :, None]
        weights = self._solve(state, gaps, information)
        for revision in self.revisions:
            left = squared_error(prompt, weights)[:, None] + EXACT**2 * output
            leaning = prompt[:, :-1, -1] - (prompt[:, :-1, :-1] @ weights[:, :, None])[:, :, 0]
            found = [weights.asinh(), leaning / (left * energy + 1e-24).sqrt(), _log_ratio(left, noise)]
            state = state + revision(torch.cat(found, dim=1).detach().float())
            weights = self._solve(state, gaps, information)
        return weights

    def _solve(self, state: Tensor, gaps: Tensor, information: Tensor) -> Tensor:
        """w = (ΦᵀΦ + Λ)⁻¹ (Φᵀy + Λμ). In μ the channels share a weight of 1, and the plain features have none."""
        raw, confidence = self.prior(state).double().chunk(2, dim=1)
        shares, excess, plain = raw.split([_C, _EXCESS, FEATURES - _C - _EXCESS], dim=1)
        shares = (3 * shares - nn.functional.pad(gaps, (0, 1), value=3.0)).softmax(dim=1)
        mean = torch.cat([shares, -(3 * excess - 2).sigmoid() / 2, torch.zeros_like(plain)], dim=1)
        gram, moment = information[:, :-1, :-1], information[:, :-1, -1]
        usual = torch.where(torch.arange(FEATURES, device=state.device) < _C, 7.0, 10.0)
        precision = (usual + 12 * (confidence / 4).tanh()).exp() + _RIDGE * gram.diagonal(dim1=1, dim2=2)
        factor = torch.linalg.cholesky(gram + precision.diag_embed())
        return torch.cholesky_solve((moment + precision * mean)[:, :, None], factor)[:, :, 0]
