"""Makes a workload's tensors, and unpacks weights for its reference."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tritonlite.hardware.alignment import ceil_div
from tritonlite.tools.bench_libraries.cases import GROUP_SIZE

torch: Any = importlib.import_module("torch")
tl: Any = importlib.import_module("triton.language")
TorchTensor: TypeAlias = Any

AWQ_ORDER = (0, 4, 1, 5, 2, 6, 3, 7)
"""The nibble of a word that holds each of eight neighbours. ExLlama's order along K is the same."""

_BYTES_BEYOND_L2 = 200_000_000


@dataclass(frozen=True)
class Launchable:
    launch: Callable[[int], object]
    """Launch number i reads copy i of the weights, modulo `copies`."""
    output: TorchTensor
    expected: Callable[[], TorchTensor]
    """In float64, from weights that were never rounded."""
    copies: int = 1
    adds_with_atomics: bool = False
    holds_partial_sums: bool = False
    """The caller adds up the output along its first axis."""


@dataclass(frozen=True)
class TensorMaker:
    """On the device "meta", tensors hold no data and cost nothing, which is enough to compile."""

    device: str

    def empty(self, dtype: Any, *shape: int) -> TorchTensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def normal(self, dtype: Any, *shape: int) -> TorchTensor:
        return self._filled(dtype, shape, lambda: self.empty(torch.float32, *shape).normal_())

    def uniform(self, dtype: Any, low: float, high: float, *shape: int) -> TorchTensor:
        return self._filled(dtype, shape, lambda: self.empty(torch.float32, *shape).uniform_(low, high))

    def scales(self, dtype: Any, *shape: int) -> TorchTensor:
        return self.uniform(dtype, 0.005, 0.015, *shape)

    def random_bits(self, dtype: Any, *shape: int) -> TorchTensor:
        limits = torch.iinfo(dtype)
        return self._filled(
            dtype, shape, lambda: self.empty(dtype, *shape).random_(limits.min, limits.max + 1)
        )

    def table(self, values: Sequence[float], dtype: Any = torch.int32) -> TorchTensor:
        return self._filled(dtype, (len(values),), lambda: torch.tensor(values, device=self.device))

    def copies(self, tokens: int, *weights: TorchTensor, share_read: float = 1) -> list[tuple[Any, ...]]:
        """With few tokens, weights left in L2 by the last launch would flatter the next."""
        if tokens > 256 or self.device == "meta":
            return [weights]
        bytes_read = int(sum(tensor.nbytes for tensor in weights) * share_read)
        count = max(2, min(12, ceil_div(_BYTES_BEYOND_L2, bytes_read)))
        return [weights, *(tuple(tensor.clone() for tensor in weights) for _ in range(count - 1))]

    def _filled(self, dtype: Any, shape: Sequence[int], values: Callable[[], TorchTensor]) -> TorchTensor:
        return self.empty(dtype, *shape) if self.device == "meta" else values().to(dtype)


def unpacked(packed: TorchTensor, axis: int, bits: int = 4, order: Sequence[int] = ()) -> TorchTensor:
    """The unsigned fields of each element, side by side along `axis`, lowest first unless `order` says."""
    fields = order or range(8 * packed.element_size() // bits)
    parts = [(packed >> (bits * field)) & (2**bits - 1) for field in fields]
    return torch.stack(parts, axis + 1).flatten(axis, axis + 1).double()


def repeated(per_group: TorchTensor, axis: int = 0, group_size: int = GROUP_SIZE) -> TorchTensor:
    return per_group.double().repeat_interleave(group_size, axis)


def scaled_activations(x: TorchTensor, scales: TorchTensor | None) -> TorchTensor:
    return x.double() if scales is None else x.double() * repeated(scales, 1)
