"""From PyTorch's tensors and NumPy's arrays to addresses."""

from __future__ import annotations

import gc
import importlib
import sys
from typing import Any, cast

from tritonlite.execute.host.arrays import HostArray, NumpyTensor, is_numpy
from tritonlite.wording import extents


def for_triton(value: Any) -> Any:
    """An argument with its arrays, also those in tuples, in a form that Triton can specialize."""
    if is_numpy(value):
        if str(value.dtype) not in importlib.import_module("triton._utils").type_canonicalisation_dict:
            raise TypeError(f"Triton has no type for an array of {value.dtype}; convert it with astype")
        return value.view(NumpyTensor)
    if not isinstance(value, tuple):
        return value
    given: Any = cast(Any, value)
    items = [for_triton(item) for item in given]
    if all(item is old for item, old in zip(items, given)):
        return given
    return given._make(items) if hasattr(given, "_make") else tuple(items)


def host_array(name: str, value: Any) -> HostArray | int:
    """A plain address stays a number."""
    if is_numpy(value):
        return HostArray.of_numpy(name, for_triton(value))
    if value is None or isinstance(value, int):
        return value or 0
    if not _is_torch(value):
        return _unwrapped(name, value)
    if value.device.type != "cpu":
        raise ValueError(f"{name} is on {value.device}, and tritonlite.simulate takes tensors on the CPU")
    return _of_torch(name, value)


def _is_torch(value: object) -> bool:
    return hasattr(value, "untyped_storage")


def _unwrapped(name: str, wrapper: Any) -> HostArray | int:
    """Triton takes any object with a `data_ptr`, such as those of `triton.reinterpret`."""
    if not hasattr(wrapper, "data_ptr"):
        raise TypeError(f"{name} takes a tensor or an array, not {type(wrapper).__name__}")
    address: int = wrapper.data_ptr()
    for held in getattr(wrapper, "__dict__", {}).values():
        if is_numpy(held) or _is_torch(held):
            array = HostArray.of_numpy(name, held) if is_numpy(held) else host_array(name, held)
            if isinstance(array, HostArray) and array.address == address:
                return array
    return address


def _of_torch(name: str, tensor: Any) -> HostArray:
    storage, size = tensor.untyped_storage(), tensor.element_size()
    allocation = range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    address = allocation.start + tensor.storage_offset() * size
    strides = tuple(stride * size for stride in tensor.stride())
    return HostArray(name, storage, address, size, tuple(tensor.shape), strides, allocation)


def live_tensors() -> list[HostArray]:
    """On a card a kernel can reach any tensor whose address it is told, as through a table of pointers."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    kinds = (torch.Tensor, torch.nn.Parameter)
    tensors = [found for found in gc.get_objects() if type(found) in kinds]
    return [
        _of_torch(f"a {extents(tensor.shape)} tensor", tensor)
        for tensor in tensors
        if tensor.device.type == "cpu" and tensor.layout == torch.strided and not tensor.is_nested
        if torch._C._has_storage(tensor)
    ]
