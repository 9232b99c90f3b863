"""The solve head: Bayesian least squares on the prompt, under priors that a network sets and then revises.

No weight of the network changes at prediction time. Shapes: B batch, C cells, K columns, W width.
"""

from typing import NamedTuple

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from icl_core.model.checkpoint import Config
from icl_core.model.motor import features
from icl_core.model.motor.evidence import CELL_TRAITS, COLUMNS, NUISANCES, PROMPT_TRAITS, Evidence
from icl_core.model.motor.features import NAMES

_CLUES = 6  # per column, from a solve
_SETTINGS = 4  # per column: log spread, pull to the adaptive fit, mean, push
_JITTER = 2e-6  # the Gram matrix is summed in float32, and is no more exact than this


class HeadConfig(Config):
    width: PositiveInt = 160
    column_width: PositiveInt = 32
    revisions: NonNegativeInt = 3
    use_z: bool = True
    without: tuple[str, ...] = ()  # features whose names start so are left out, to measure what they earn


class Posterior(NamedTuple):
    weights: Tensor  # (B, features)
    covariance: Tensor  # (B, features, features), scaled to match the errors seen in training
    floor: Tensor  # (B,) the variance of what no feature expresses


def _mlp(inputs: int, hidden: int, outputs: int, silent: bool = False) -> nn.Sequential:
    last = nn.Linear(hidden, outputs)
    if silent:
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), last)


class _Revision(nn.Module):
    """Reads one solve and changes each column's prior. This is what singles out a resonance, or drops an offset."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        width, narrow = config.width, config.column_width
        self.gather = nn.Linear(COLUMNS * 3, width, bias=False)
        self.mix = _mlp(width, 2 * width, width)
        self.scatter = nn.Linear(width, COLUMNS * 2)
        self.identity = nn.Parameter(torch.randn(COLUMNS, narrow) / 2)
        self.context = nn.Linear(width, narrow, bias=False)
        self.read = nn.Linear(_CLUES + _SETTINGS + 2, narrow, bias=False)
        self.write = _mlp(narrow, narrow, _SETTINGS + 1, silent=True)

    def forward(self, state: Tensor, clues: Tensor, settings: Tensor) -> tuple[Tensor, Tensor]:
        state = state + self.gather(clues[..., :3].flatten(1)) / 2
        state = state + self.mix(nn.functional.rms_norm(state, state.shape[-1:]))
        seen = nn.functional.rms_norm(state, state.shape[-1:])
        own = torch.cat([clues, settings / 2, self.scatter(seen).unflatten(1, (COLUMNS, 2))], dim=2)
        hidden = self.read(own) + self.identity + self.context(seen)[:, None]
        return state, self.write(nn.functional.silu(hidden))


class SolveHead(nn.Module):
    usual_spread: Tensor
    left_out: Tensor

    def __init__(self, config: HeadConfig, system_dim: int) -> None:
        super().__init__()
        self.config = config
        self.settings = nn.Parameter(torch.zeros(COLUMNS, _SETTINGS))
        self.embed_z = nn.Sequential(nn.LayerNorm(system_dim), nn.Dropout(0.1), nn.Linear(system_dim, config.width))
        self.z_prior = _mlp(config.width, 32, COLUMNS * _SETTINGS, silent=True)
        self.embed_traits = _mlp(PROMPT_TRAITS, config.width, config.width)
        self.cell_context = nn.Linear(PROMPT_TRAITS, 16, bias=False)
        self.cell_read = nn.Linear(CELL_TRAITS, 16)
        self.cell_weight = _mlp(16, 16, 1, silent=True)
        self.revisions = nn.ModuleList(_Revision(config) for _ in range(config.revisions))
        self.finish = _Revision(config)
        self.doubt = _mlp(config.width + PROMPT_TRAITS, 32, 2, silent=True)

        spread = torch.full((COLUMNS,), 0.02)
        spread[features.FIRST_SLOPE : features.OTHER] = 0.7
        spread[features.PLAIN] = torch.tensor([3.0, 1.0, 1.0, 0.3, 0.3, 0.03, 0.05])
        spread[[features.FIRST_SLOPE + 1, features.OTHER, features.SHARPEN]] = torch.tensor([0.3, 0.2, 0.1])
        left_out = torch.tensor([name.startswith(config.without) for name in NAMES] + [False] * NUISANCES)
        self.register_buffer("usual_spread", spread, persistent=False)
        self.register_buffer("left_out", left_out, persistent=False)

    def forward(self, evidence: Evidence) -> Posterior:
        revising = self.config.revisions > 0
        settings, state = self.settings.expand(len(evidence.z), -1, -1), self.embed_traits(evidence.traits)
        if self.config.use_z:
            system = self.embed_z(evidence.z) / 2
            settings, state = settings + self.z_prior(system).unflatten(1, (COLUMNS, _SETTINGS)), state + system
        gram, pull = self._normal_equations(evidence, revising)
        change, covariance = self._solve(gram, pull, evidence.anchor, settings)
        for revision in self.revisions:
            state, revised = revision(state, _clues(gram, pull, evidence.anchor, change, covariance), settings)
            settings = settings + revised[..., :_SETTINGS]
            change, covariance = self._solve(gram, pull, evidence.anchor, settings)
        if revising:
            # Some errors leave no trace in the residual, such as the lag of the current, and are mended outright.
            state, mended = self.finish(state, _clues(gram, pull, evidence.anchor, change, covariance), settings)
            deviation = covariance.diagonal(dim1=1, dim2=2).sqrt().detach()
            change = change + (covariance @ (mended[..., 0] / deviation)[..., None])[..., 0]
            change = change + ~self.left_out * (mended[..., 1] * self.usual_spread / 10 + mended[..., 2] * change / 10)

        count = len(NAMES)
        scales = self.doubt(torch.cat([state.detach() / 4, evidence.traits], dim=1)).exp()
        weights = change[:, :count] + (torch.arange(count, device=change.device) == features.FIT)
        return Posterior(weights, scales[:, :1, None] * covariance[:, :count, :count].detach(), scales[:, 1] * 3e-3)

    def _normal_equations(self, evidence: Evidence, attend: bool) -> tuple[Tensor, Tensor]:
        hidden = self.cell_read(evidence.cell_traits) + self.cell_context(evidence.traits)[:, None]
        attention = (3 * torch.tanh(self.cell_weight(nn.functional.silu(hidden * attend)))).exp() / 4
        both = torch.cat([evidence.cells, evidence.errors[..., None]], dim=2)
        products = (both.mT @ (attention * both)).double()
        gram = products[:, :-1, :-1]
        return gram + torch.diag_embed(_JITTER * gram.diagonal(dim1=1, dim2=2)), products[:, :-1, -1]

    def _solve(self, gram: Tensor, pull: Tensor, anchor: Tensor, settings: Tensor) -> tuple[Tensor, Tensor]:
        """The change to the adaptive fit's weights, (ΦᵀΦ + Λ)⁻¹ (Φᵀ error + Λ μ), and its covariance."""
        log_spread, keep, shift, push = settings.double().unbind(dim=2)
        spread = torch.where(self.left_out, 1e-7, self.usual_spread * (6 * torch.tanh(log_spread / 3)).exp())
        mean = (keep - 1) * anchor + shift * self.usual_spread
        mean = torch.where(self.left_out, -1.0 * (torch.arange(COLUMNS, device=mean.device) == features.FIT), mean)
        return _Solve.apply(gram + torch.diag_embed(spread**-2), pull + mean / spread**2 + push / spread)  # type: ignore[no-any-return, no-untyped-call]


class _Solve(torch.autograd.Function):
    """x = A⁻¹ b by Cholesky, and A⁻¹. No gradient flows through A⁻¹, which makes the backward pass cheap."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, matrix: Tensor, vector: Tensor) -> tuple[Tensor, Tensor]:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(matrix).L)
        solution = (inverse @ vector[..., None])[..., 0]
        ctx.save_for_backward(inverse, solution)
        ctx.mark_non_differentiable(inverse)
        return solution, inverse

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        inverse, solution = ctx.saved_tensors  # type: ignore[attr-defined]
        vector = inverse @ gradients[0][..., None]
        return -vector * solution[:, None], vector[..., 0]


def _clues(gram: Tensor, pull: Tensor, anchor: Tensor, change: Tensor, covariance: Tensor) -> Tensor:
    """(B, K, _CLUES): each column's weight, how sure it is, and how much of the residual it could still explain."""
    deviation, energy = covariance.diagonal(dim1=1, dim2=2).sqrt(), gram.diagonal(dim1=1, dim2=2).detach() + 1e-3
    weight, left = anchor + change, pull - (gram @ change[..., None])[..., 0]
    clues = [
        (weight / deviation).asinh(),
        (weight * 10).asinh(),
        deviation.log() / 2 + 2,
        (left * deviation * 3).asinh(),
        (change / deviation).asinh(),
        energy.log() / 4 - 2,
    ]
    return torch.stack(clues, dim=2).float()
