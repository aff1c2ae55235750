"""Answers for the card that is not there: to Triton, and to the queries of `torch.cuda`."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, NoReturn

from tritonlite.hardware.cards import REGISTERS_PER_SM, Card
from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.hardware.shared_memory import shared_memory_limit

_LANES = 32
_FIRST_DEVICE = 1000


class SimulatedDriver:
    def __init__(self, card: Callable[[], Card]) -> None:
        self._card = card
        self.utils = self

    def get_current_device(self) -> int:
        """Triton keeps compiled kernels by device, so each target is one, apart from all real ones."""
        return _FIRST_DEVICE + self._card().capability

    def set_current_device(self, device: object) -> None:
        return

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_current_target(self) -> Any:
        compiler = importlib.import_module("triton.backends.compiler")
        return compiler.GPUTarget("cuda", self._card().capability, _LANES)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self._card().capability, 10)

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cpu")

    def get_device_properties(self, device: object = None) -> dict[str, Any]:
        return {
            "max_shared_mem": shared_memory_limit(self._card().capability),
            "max_num_regs": REGISTERS_PER_SM,
            "multiprocessor_count": self._card().sms,
            "warpSize": _LANES,
        }

    def set_printf_fifo_size(self, size: int) -> None:
        return

    def get_device_interface(self) -> NoReturn:
        raise RuntimeError("tritonlite.simulate cannot time a kernel: run benchmarks outside it, on a GPU")

    get_benchmarker = get_empty_cache_for_benchmark = get_device_interface

    def torch_queries(self) -> dict[str, object]:
        """Launchers ask these to choose a tile or a grid. `is_available` stays false."""

        def properties(device: object = None) -> SimpleNamespace:
            card, (major, minor) = self._card(), self.get_device_capability()
            shared = self.get_device_properties()["max_shared_mem"]
            return SimpleNamespace(
                name=card.name,
                major=major,
                minor=minor,
                multi_processor_count=card.sms,
                total_memory=card.memory_gib << 30,
                L2_cache_size=card.l2_mib << 20,
                warp_size=_LANES,
                regs_per_multiprocessor=REGISTERS_PER_SM,
                max_threads_per_multi_processor=4 * _LANES * resident_ctas(card.capability, 4, 1, 0),
                shared_memory_per_block_optin=shared,
                shared_memory_per_multiprocessor=shared + 1024,
            )

        def name(device: object = None) -> str:
            return self._card().name

        def synchronize(device: object = None) -> None:
            return

        return {
            "get_device_capability": self.get_device_capability,
            "get_device_properties": properties,
            "get_device_name": name,
            "current_device": lambda: 0,
            "synchronize": synchronize,
            "device": nullcontext,
        }
