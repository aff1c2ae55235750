"""Other libraries' GEMMs on a workload's shape, each on weights of its own."""

from __future__ import annotations

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritonlite.hardware.alignment import ceil_div
from tritonlite.tools.bench_libraries.cases import GROUP_SIZE, LibraryCase
from tritonlite.tools.bench_libraries.experts import rows_by_expert
from tritonlite.tools.bench_libraries.operands import (
    Launchable,
    TensorMaker,
    repeated,
    torch,
    unpacked,
)


def cublas(case: LibraryCase, make: TensorMaker) -> Launchable:
    """On f16 weights. The rows of a mixture are spread evenly over the experts that were picked."""
    batch = sum(map(bool, rows_by_expert(case))) if case.experts else 1
    rows = ceil_div(case.tokens * case.experts_per_token, batch)
    x, out = make.normal(torch.float16, batch, rows, case.k), make.empty(torch.float16, batch, rows, case.n)
    copies = make.copies(case.tokens, make.normal(torch.float16, batch, case.n, case.k).mT)
    return Launchable(
        lambda number: torch.bmm(x, *copies[number % len(copies)], out=out),
        out,
        lambda: x.double() @ copies[0][0].double(),
        len(copies),
    )


@dataclass(frozen=True)
class HummingGemm:
    """f16 activations, and uint4 weights with a scale for each group, which Humming repacks."""

    site: Path
    tokens: int
    n: int
    k: int

    def launchable(self, make: TensorMaker) -> Launchable:
        if str(self.site) not in sys.path:
            sys.path.insert(0, str(self.site))
        x, out = (
            make.normal(torch.float16, self.tokens, self.k),
            make.empty(torch.float16, self.tokens, self.n),
        )
        words = make.random_bits(torch.int32, self.n, self.k // 8)
        scales = make.scales(torch.float16, self.n, self.k // GROUP_SIZE)
        layers = [self._layer(*copy) for copy in make.copies(self.tokens, words, scales)]
        # Humming's own choice for this many tokens. Left alone, it compiles its choice for every count.
        tune: Any = importlib.import_module("humming.tune")
        choice = tune.get_heuristics_config(layers[0].humming_config, shape_m=self.tokens)
        return Launchable(
            lambda number: layers[number % len(layers)](x, outputs=out, tuning_config=choice),
            out,
            lambda: x.double() @ ((unpacked(words, 1) - 8) * repeated(scales, 1)).t(),
            len(layers),
        )

    def _layer(self, words: Any, scales: Any) -> Any:
        layer = importlib.import_module("humming.layer").HummingLayer(
            shape_n=self.n,
            shape_k=self.k,
            weight_config={"dtype": "uint4", "group_size": GROUP_SIZE},
            torch_dtype=torch.float16,
        )
        layer.cuda().load_from_tensors({"weight": words, "weight_scale": scales})
        layer.transform()
        return layer
