"""Gives a program CPU tensors where it asks PyTorch for CUDA's."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

NO_CUDA = re.compile("not compiled with CUDA|no NVIDIA driver|No CUDA GPUs")
"""How PyTorch refuses them."""


def cuda_as_cpu() -> AbstractContextManager[object]:
    torch: Any = importlib.import_module("torch")

    def moved(device: Any) -> Any:
        is_cuda = type(device) is int or (isinstance(device, str | torch.device) and "cuda" in str(device))
        return "cpu" if is_cuda else device

    class CudaAsCpu(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: Callable[..., Any], types: object, given: Sequence[Any] = (), named: Any = None
        ) -> Any:
            named = dict(named or {})
            if function == torch.Tensor.is_cuda.__get__:
                return True
            if function is torch.Tensor.cuda:
                return given[0]
            if function is torch.Tensor.to:
                given = [given[0], *map(moved, given[1:2]), *given[2:]]
            if "device" in named:
                named["device"] = moved(named["device"])
            return function(*given, **named)

    mode: Any = CudaAsCpu()
    return mode
