"""A launch that writes to copies of its buffers, so that a trial never touches the program's memory."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

from tritonlite.hook.tuning import card
from tritonlite.hook.tuning.launch import NotTunable, TunedLaunch, UninformativeData
from tritonlite.hook.tuning.reach import Reach

_POISON = 0xFF
"""A NaN in every float format. It shows what a candidate left unwritten."""
_CHUNK_ELEMENTS = 1 << 24
_SPREAD_RUNS = 3


@dataclass
class _Buffer:
    """A whole storage, since a kernel may reach past the view that it is given."""

    original: Any
    copy: Any
    dtype: Any
    is_read: bool
    expected: Any = None

    def reset(self) -> None:
        self.copy.copy_(self.original) if self.is_read else self.copy.fill_(_POISON)

    def chunks(self, *tensors: Any) -> Iterator[tuple[Any, ...]]:
        return zip(*(tensor.view(self.dtype).split(_CHUNK_ELEMENTS) for tensor in tensors))


class Sandbox:
    def __init__(self, launch: TunedLaunch, signature: tuple[Any, ...], reach: Reach, reorder: bool) -> None:
        tensors: list[Any] = []
        _with_tensors(launch.arguments, signature, lambda tensor: tensors.append(tensor) or tensor)
        if len(tensors) != reach.pointers or launch.stream != card.current_stream():
            raise NotTunable("it is not launched on PyTorch's tensors and current stream")
        written = {
            _address(tensors[at]): tensors[at] for at in sorted(reach.written) if _address(tensors[at])
        }
        if 4 * sum(tensor.untyped_storage().nbytes() for tensor in written.values()) > card.free_bytes():
            raise NotTunable("there is no room for copies of the buffers that it writes")
        read = {_address(tensors[at]) for at in reach.read}
        self._buffers = {at: _copied(tensor, tensors, at in read) for at, tensor in written.items()}
        self.launch = replace(launch, arguments=_with_tensors(launch.arguments, signature, self._in_copy))
        self._tolerance = _reordering_tolerance(tensors) if reorder else 0.0

    def _in_copy(self, tensor: Any) -> Any:
        if (buffer := self._buffers.get(_address(tensor))) is None:
            return tensor
        place = (tensor.storage_offset(), tensor.size(), tensor.stride())
        return buffer.copy.new_empty(0, dtype=tensor.dtype).set_(buffer.copy.untyped_storage(), *place)

    def reset_inputs(self) -> None:
        for buffer in self._buffers.values():
            if buffer.is_read:
                buffer.reset()

    def expect_results_of(self, reference: Any) -> None:
        self._run(reference)
        for buffer in self._buffers.values():
            buffer.expected = buffer.copy.clone()
            buffer.reset()
        if not any(map(_has_news, self._buffers.values())):
            raise UninformativeData("it wrote nothing but zeros and NaNs, so no candidate could be checked")
        # Atomics add in any order, so a kernel may differ from itself.
        spread = max(self._deviation(reference) for _ in range(_SPREAD_RUNS))
        if not math.isfinite(spread):
            raise NotTunable("its results differ from launch to launch")
        self._tolerance = max(self._tolerance, 2 * spread)

    def objection(self, kernel: Any) -> str | None:
        deviation = self._deviation(kernel)
        return None if deviation <= self._tolerance else f"its results differ from stock's by {deviation:.1e}"

    def _run(self, kernel: Any) -> None:
        for buffer in self._buffers.values():
            buffer.reset()
        self.launch.run(kernel)

    def _deviation(self, kernel: Any) -> float:
        self._run(kernel)
        return max(map(_relative_error, self._buffers.values()))


def _with_tensors(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """Arguments nest in tuples, and a descriptor or a reinterpreted tensor keeps its tensor in `base`."""
    if isinstance(kind, tuple):
        return tuple(_with_tensors(*pair, change) for pair in zip(value, cast("tuple[Any, ...]", kind)))
    if not kind.startswith(("*", "tensordesc")):
        return value
    if isinstance(value, card.torch().Tensor):
        return change(value)
    if hasattr(value, "base"):
        value = copy.copy(value)
        value.base = _with_tensors(value.base, "*", change)
    return value


def _address(tensor: Any) -> int:
    return tensor.untyped_storage().data_ptr()


def _copied(tensor: Any, tensors: list[Any], is_read: bool) -> _Buffer:
    torch = card.torch()
    if _address(tensor) % 16 or tensor.is_pinned():
        raise NotTunable("it writes to a buffer that is misaligned or on the host")
    original = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
    one_type = all(other.dtype == tensor.dtype for other in tensors if _address(other) == _address(tensor))
    is_floats = one_type and tensor.is_floating_point() and not len(original) % tensor.element_size()
    return _Buffer(original, torch.empty_like(original), tensor.dtype if is_floats else torch.uint8, is_read)


def _has_news(buffer: _Buffer) -> bool:
    """`copy` is as it was before the run."""
    for before, after in buffer.chunks(buffer.copy, buffer.expected):
        before, after = before.double(), after.double()
        if ((before != after) & (after != 0) & after.isfinite()).any():
            return True
    return False


def _relative_error(buffer: _Buffer) -> float:
    """In the 2-norm, or a quarter of that in the maximum norm if it is more. 0 only for equal bits."""
    torch = card.torch()
    if torch.equal(buffer.copy, buffer.expected):
        return 0.0
    if not buffer.dtype.is_floating_point:
        return math.inf
    rows: list[list[float]] = []
    for got, wanted, before in buffer.chunks(buffer.copy, buffer.expected, buffer.original):
        got, wanted = got.double(), wanted.double()
        error = torch.where((got == wanted) | (got.isnan() & wanted.isnan()), 0, got - wanted).abs()
        # What the kernel left as it was says nothing of the size of its results.
        is_result = wanted.isfinite() & ((wanted != before.double()) if buffer.is_read else True)
        size = torch.where(is_result, wanted, 0).abs()
        rows.append([float(part) for part in (error.norm(), size.norm(), error.max(), size.max())])
    errors, sizes, worst, largest = zip(*rows)
    if not any(sizes) or not math.isfinite(sum(errors)):
        return math.inf
    # Zeros of another sign, and other NaNs, are other bits too.
    return max(math.hypot(*errors) / math.hypot(*sizes), max(worst) / max(largest) / 4, math.ulp(0))


def _reordering_tolerance(tensors: list[Any]) -> float:
    """Two steps of the coarsest format of 16 bits or more. Narrower ones hold inputs, which are exact."""
    floats = (tensor.dtype for tensor in tensors if tensor.is_floating_point() and tensor.element_size() > 1)
    return max([1e-5, *(2 * card.torch().finfo(dtype).eps for dtype in floats)])
