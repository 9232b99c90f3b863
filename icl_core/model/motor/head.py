"""The head: Bayesian least squares for a change to the fit, under priors that a network sets and then revises.

No weight of the network changes at prediction time. Shapes: B batch, C cells, K columns, W width.
"""

from typing import Literal, NamedTuple

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from icl_core.identification.machine import COLUMNS
from icl_core.model.checkpoint import Config
from icl_core.model.motor.evidence import BLOCKS, VERSION, CellTraits, Evidence, Traits

_K, _TRAITS = len(COLUMNS), len(Traits._fields)
_CLUES = 8  # per column, from a solve
_SETTINGS = 3  # per column: log spread, share of the fit's value that is believed, mean
_JITTER = 2e-6  # the Gram matrix is summed in float32, and is no more exact than this
_PINNED = 1e-5  # the spread of a column that cannot change


class HeadConfig(Config):
    evidence_version: Literal[2] = VERSION  # type: ignore[assignment]
    width: PositiveInt = 128
    column_width: PositiveInt = 48
    revisions: NonNegativeInt = 2
    use_z: bool = True


class Posterior(NamedTuple):
    change: Tensor  # (B, K)
    covariance: Tensor  # (B, K, K), scaled to match the errors seen in training
    floor: Tensor  # (B,) the variance of what the model cannot express


def _mlp(inputs: int, hidden: int, outputs: int, silent: bool = False) -> nn.Sequential:
    last = nn.Linear(hidden, outputs)
    if silent:
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), last)


class _Revision(nn.Module):
    """Reads one solve and changes each column's prior. This is what drops a term that the prompt does not support."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        width, narrow = config.width, config.column_width
        self.gather = nn.Linear(_K * 4, width, bias=False)
        self.mix = _mlp(width, 2 * width, width)
        self.scatter = nn.Linear(width, _K * 3)
        self.identity = nn.Parameter(torch.randn(_K, narrow) / 2)
        self.context = nn.Linear(width, narrow, bias=False)
        self.read = nn.Linear(_CLUES + _SETTINGS + 3, narrow, bias=False)
        self.write = _mlp(narrow, narrow, _SETTINGS, silent=True)

    def forward(self, state: Tensor, clues: Tensor, settings: Tensor) -> tuple[Tensor, Tensor]:
        state = state + self.gather(clues[..., :4].flatten(1)) / 2
        state = state + self.mix(nn.functional.rms_norm(state, state.shape[-1:]))
        seen = nn.functional.rms_norm(state, state.shape[-1:])
        own = torch.cat([clues, settings / 2, self.scatter(seen).unflatten(1, (_K, 3))], dim=2)
        hidden = self.read(own) + self.identity + self.context(seen)[:, None]
        return state, self.write(nn.functional.silu(hidden))


class _Solve(NamedTuple):
    change: Tensor  # (B, K)
    covariance: Tensor  # (B, K, K)

    @property
    def deviation(self) -> Tensor:
        return self.covariance.diagonal(dim1=1, dim2=2).sqrt()


class SolveHead(nn.Module):
    def __init__(self, config: HeadConfig, system_dim: int) -> None:
        super().__init__()
        self.config = config
        self.settings = nn.Parameter(torch.zeros(_K, _SETTINGS))
        self.embed_z = nn.Sequential(nn.LayerNorm(system_dim), nn.Dropout(0.1), nn.Linear(system_dim, config.width))
        self.embed_traits = _mlp(_TRAITS + _K, config.width, config.width)
        self.first_prior = _mlp(config.width, 32, _K * _SETTINGS, silent=True)
        self.cell_context = nn.Linear(config.width, 16, bias=False)
        self.cell_read = nn.Linear(len(CellTraits._fields), 16)
        self.cell_weight = _mlp(16, 16, 1, silent=True)
        self.revisions = nn.ModuleList(_Revision(config) for _ in range(config.revisions))
        self.finish = _Revision(config)
        self.bias_size = nn.Parameter(torch.zeros(_K))
        self.doubt = _mlp(config.width + _TRAITS, 32, 2, silent=True)

    def forward(self, evidence: Evidence, z: Tensor) -> Posterior:
        state = self.embed_traits(torch.cat([evidence.traits, (2 * evidence.anchor).asinh()], dim=1))
        if self.config.use_z:
            state = state + self.embed_z(z) / 2
        settings = self.settings + self.first_prior(state).unflatten(1, (_K, _SETTINGS))
        hidden = self.cell_read(evidence.cell_traits) + self.cell_context(state)[:, None]
        attention = (4 * torch.tanh(self.cell_weight(nn.functional.silu(hidden)))).exp() / 5
        both = torch.cat([evidence.cells, evidence.errors[..., None]], dim=2)
        products = (both.mT @ (attention * both)).double()

        solve = _solved(products, evidence, settings)
        for revision in self.revisions:
            state, revised = revision(state, _clues(products, attention, evidence, solve), settings)
            settings = settings + revised
            solve = _solved(products, evidence, settings)
        # Some errors leave no trace in the residual, such as a staircase's bias, and are mended outright.
        state, mended = self.finish(state, _clues(products, attention, evidence, solve), settings)
        covariance, is_free = solve.covariance, evidence.spread > 0
        change = solve.change + (covariance @ (mended[..., 0] / solve.deviation)[..., None])[..., 0]
        change = (
            change + mended[..., 1] * self.bias_size.exp() / 20 + mended[..., 2] * evidence.anchor.clamp(-30, 30) / 50
        )
        change = (is_free * change).clamp(evidence.room[:, 0], evidence.room[:, 1])

        scales = self.doubt(torch.cat([state.detach() / 4, evidence.traits], dim=1)).exp()
        return Posterior(change, scales[:, :1, None] * covariance, scales[:, 1] * evidence.unexplained / 4)


def _solved(products: Tensor, evidence: Evidence, settings: Tensor) -> _Solve:
    """The change to the fit, (ΦᵀΦ + Λ)⁻¹ (Φᵀ error + Λ μ), and its covariance. No gradient flows through the latter."""
    gram, pull = products[:, :-1, :-1], products[:, :-1, -1]
    log_spread, keep, shift = settings.double().unbind(dim=2)
    usual = evidence.spread.clamp_max(3 + evidence.anchor.abs())
    spread = usual * (7 * torch.tanh(log_spread / 3.5)).exp() + _PINNED
    mean = ((keep - 1) * evidence.anchor + shift * usual.clamp_max(1) / 2) * (evidence.spread > 0)
    curvature = gram + torch.diag_embed(_JITTER * gram.diagonal(dim1=1, dim2=2) + spread**-2)
    wanted, covariance = pull + mean / spread**2, torch.linalg.inv(curvature.detach())
    change = (covariance @ wanted.detach()[..., None])[..., 0]
    # A Newton step from the solution goes nowhere, and carries its exact gradient at little cost.
    return _Solve(change + (covariance @ (wanted[..., None] - curvature @ change[..., None]))[..., 0], covariance)


def _clues(products: Tensor, attention: Tensor, evidence: Evidence, solve: _Solve) -> Tensor:
    """(B, K, _CLUES): each column's value, how sure it is, and how far the prompt's stretches disagree about it."""
    gram, pull, deviation = products[:, :-1, :-1], products[:, :-1, -1], solve.deviation
    value, left = evidence.anchor + solve.change, pull - (gram @ solve.change[..., None])[..., 0]
    with torch.no_grad():
        errors = attention * (evidence.errors[..., None] - evidence.cells @ solve.change.float()[..., None])
        pulls = (nn.functional.one_hot(evidence.blocks.long(), BLOCKS) * errors).mT @ evidence.cells
        # Leaving a stretch out would move the solution by about this much.
        moves = (pulls - pulls.mean(dim=1, keepdim=True)).double() @ solve.covariance
        scatter = moves.square().sum(dim=1).sqrt() + 0.02 * deviation
    clues = [
        (value / scatter).asinh() / 2,
        (value * 5).asinh(),
        deviation.log() / 2 + 1.5,
        (solve.change / deviation).asinh(),
        (value / deviation).asinh() / 2,
        (scatter / deviation).log(),
        (left * deviation * 3).asinh(),
        (gram.diagonal(dim1=1, dim2=2).detach() + 1e-3).log() / 4 - 1,
    ]
    return torch.stack(clues, dim=2).float() * (evidence.spread > 0)[..., None]
