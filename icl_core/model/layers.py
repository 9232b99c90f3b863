"""Building blocks. Shapes: B batch, N positions, and channels last."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_REACH = 24  # positions further apart than this share one attention bias


class Conv(nn.Module):
    """A centred convolution, (B, N, inputs) -> (B, N / stride, outputs), as one matrix product."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        self.linear = nn.Linear(inputs * kernel, outputs, bias=False)

    def forward(self, frames: Tensor) -> Tensor:
        margin = (self.kernel - self.stride) // 2
        blocks = functional.pad(frames, (0, 0, margin, margin)).reshape(len(frames), -1, self.stride * frames.shape[2])
        count = frames.shape[1] // self.stride
        windows = torch.cat([blocks[:, shift : shift + count] for shift in range(self.kernel // self.stride)], dim=2)
        result: Tensor = self.linear(windows)
        return result


class Upsample(nn.Module):
    """A transposed convolution of kernel 2 × stride, (B, N, inputs) -> (B, N × stride, outputs)."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.stride, self.outputs = stride, outputs
        self.linear = nn.Linear(2 * inputs, stride * outputs, bias=False)

    def forward(self, frames: Tensor) -> Tensor:
        padded = functional.pad(frames, (0, 0, 1, 1))
        fine: Tensor = self.linear(torch.cat([padded[:, :-1], padded[:, 1:]], dim=2))
        return fine.reshape(len(frames), -1, self.outputs)[:, self.stride // 2 : -self.stride // 2]


class AttentionLayer(nn.Module):
    """Self-attention with a learned bias per relative position, then a gated feedforward network.

    Position 0 is the system token, which is equally near to all the others.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mix_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.gate, self.value = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)
        self.mix_out = nn.Linear(2 * width, width, bias=False)
        nn.init.zeros_(self.attention_out.weight)
        nn.init.zeros_(self.mix_out.weight)
        slopes = 4.0 ** -torch.arange(heads)  # from a head that looks next door to one that looks everywhere
        offsets = torch.arange(-_REACH, _REACH + 1)
        self.position_bias = nn.Parameter(functional.pad(-slopes[:, None] * offsets.abs(), (0, 1)).flatten())

    def forward(self, states: Tensor) -> Tensor:
        batch, count, width = states.shape
        projected = self.query_key_value(self.attention_norm(states)).view(batch, count, 3, self.heads, -1)
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3) + self._bias(count)
        attended = (scores.softmax(dim=-1) @ value).transpose(1, 2).reshape(batch, count, width)
        states = states + self.attention_out(attended)
        normed = self.mix_norm(states)
        mixed: Tensor = states + self.mix_out(functional.silu(self.gate(normed)) * self.value(normed))
        return mixed

    def _bias(self, count: int) -> Tensor:
        positions = torch.arange(count, device=self.position_bias.device)
        slots = (positions - positions[:, None]).clamp(-_REACH, _REACH) + _REACH
        slots[0] = slots[:, 0] = 2 * _REACH + 1
        return self.position_bias.view(self.heads, -1)[:, slots]
