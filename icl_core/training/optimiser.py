"""Muon: momentum whose matrix updates are orthogonalised (Jordan et al., 2024).

PyTorch's own always works in bfloat16, which many CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_BLOCK_ROWS = 96  # larger matrices go block by block, or the optimiser would cost as much as the model
_ADAM_RMS = 0.2  # updates get Adam's typical size, so that one learning rate serves both


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype  # of the orthogonalisation

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            alike: dict[torch.Size, list[tuple[Tensor, Tensor, float]]] = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                if not (state := self.state[matrix]):
                    state["momentum"] = torch.zeros_like(matrix)
                state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
                direction = matrix.grad.lerp(state["momentum"], _MOMENTUM)
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                rate = group["lr"] * _ADAM_RMS * max(matrix.shape) ** 0.5
                for block, part in zip(_blocks(matrix), _blocks(direction), strict=True):
                    alike[block.shape].append((block, part, rate))
            for members in alike.values():
                updates = _orthogonalise(torch.stack([part for _, part, _ in members]), self.dtype)
                for (block, _, rate), update in zip(members, updates, strict=True):
                    block.sub_(update, alpha=rate)


def _blocks(matrix: Tensor) -> tuple[Tensor, ...]:
    """Views that cover the matrix, none of them taller than wide."""
    wide = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
    return wide.tensor_split(-(-len(wide) // _BLOCK_ROWS))


def _orthogonalise(blocks: Tensor, dtype: torch.dtype) -> Tensor:
    """(count, rows, columns), by Newton-Schulz iteration."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    result: Tensor = (blocks / (torch.linalg.matrix_norm(blocks, keepdim=True) + 1e-12)).to(dtype)
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), result, beta=linear)
    return result.to(blocks.dtype)
