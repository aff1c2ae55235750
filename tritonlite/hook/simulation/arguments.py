"""From a launch's arguments to those of its TTGIR function, as Triton's launcher flattens them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

from tritonlite.execute.descriptors import PixelBox
from tritonlite.execute.host.arrays import HostArgument, HostArray, HostDescriptor
from tritonlite.hook.simulation.tensors import host_array


def flattened(compiled: Any, given: Sequence[Any]) -> list[HostArgument]:
    signature: dict[Any, Any] = compiled.src.signature
    if len(given) != len(signature):
        raise TypeError(f"{compiled.name} takes {len(signature)} arguments, not {len(given)}")
    has_tma = bool(getattr(compiled.metadata, "tensordesc_meta", None))
    return [
        argument
        for (name, kind), value in zip(signature.items(), given)
        for argument in _arguments(name if isinstance(name, str) else f"arg{name}", kind, value, has_tma)
    ]


def _arguments(name: str, kind: Any, value: Any, has_tma: bool) -> Iterator[HostArgument]:
    if isinstance(kind, tuple):
        fields = getattr(value, "_fields", None)
        for position, (own_kind, own) in enumerate(zip(cast(Any, kind), value, strict=True)):
            own_name = f"{name}.{fields[position]}" if fields else f"{name}[{position}]"
            yield from _arguments(own_name, own_kind, own, has_tma)
    elif kind.startswith("tensordesc"):
        yield from _descriptor(name, value, has_tma)
    elif kind.startswith("*"):
        yield host_array(name, value)
    elif kind != "constexpr":
        yield value


def _descriptor(name: str, value: Any, has_tma: bool) -> list[HostArgument]:
    base, shape, strides = host_array(name, value.base), tuple(value.shape), tuple(value.strides)
    if not isinstance(base, HostArray):
        raise TypeError(f"{name} must describe a tensor or an array")
    fills_nan, rounds = value.padding == "nan", getattr(value, "round_f32_to_tf32", None)
    if has_tma:
        return [
            HostDescriptor(base, shape, strides, fills_nan, bool(rounds), _pixel_box(value)),
            *shape,
            *strides,
        ]
    flags = [fills_nan] if rounds is None else [fills_nan, rounds]
    return [base, *shape, *strides, *flags, *shape, *strides]


def _pixel_box(value: Any) -> PixelBox | None:
    if getattr(value, "mode", "tiled") != "im2col":
        return None
    steps = value.element_strides or [1] * len(value.shape)
    return PixelBox(
        tuple(value.pixel_box_lower_corner), tuple(value.pixel_box_upper_corner), tuple(steps[1:-1])
    )
