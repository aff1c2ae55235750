"""Checks and times one workload on the card."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tritonlite.tools.bench_hopper.card import LaunchGraph, median_microseconds
from tritonlite.tools.bench_libraries.cases import LibraryCase
from tritonlite.tools.bench_libraries.modes import STOCK, CompileMode
from tritonlite.tools.bench_libraries.operands import Launchable, TensorMaker, TorchTensor, torch
from tritonlite.tools.bench_libraries.results import CUBLAS, HUMMING, CaseRow, Entry
from tritonlite.tools.bench_libraries.rivals import HummingGemm, cublas
from tritonlite.tools.bench_libraries.store import LibraryStore
from tritonlite.tools.bench_libraries.verdicts import Accuracy, Deviation, judge, judge_alone
from tritonlite.tools.bench_libraries.workloads import workload

OutOfResources: type[Exception] = importlib.import_module("triton").OutOfResources

_DEVICE = "cuda"
_ROUNDS = 11


@dataclass(frozen=True)
class Measurement:
    case: LibraryCase
    store: LibraryStore
    modes: Sequence[CompileMode]
    """Ours, without stock."""
    with_cublas: bool
    humming: HummingGemm | None
    launches: int
    with_references: bool


def measure(job: Measurement, announce: Callable[[str | None], None]) -> CaseRow:
    """`announce` hears each entry's name before its first launch, and None before they all run in turn."""
    torch.manual_seed(0)
    row, data = CaseRow(job.case), workload(job.case, job.store, _DEVICE)
    checker, graphs = _Checker(data, job.with_references), dict[str, LaunchGraph]()
    atomics = data.adds_with_atomics

    announce(STOCK.name)
    STOCK.switch_on()
    try:
        stock = checker.accuracy(job.launches)
    except OutOfResources:
        return CaseRow(job.case, skipped="stock does not fit the card")
    row.entries[STOCK.name] = Entry(verdict=judge_alone(stock, may_vary=atomics), accuracy=stock)
    graphs[STOCK.name] = _graph(job.case, data)

    for mode in job.modes:
        announce(mode.name)
        mode.switch_on()
        try:
            ours = checker.accuracy(job.launches)
        except OutOfResources as error:
            row.entries[mode.name] = Entry(failure=str(error))
            continue
        verdict = judge(ours, stock, keeps_bits=mode.keeps_bits, atomics=atomics)
        row.entries[mode.name] = Entry(verdict=verdict, accuracy=ours)
        graphs[mode.name] = _graph(job.case, data)

    rivals: list[Launchable] = []  # a graph does not keep its tensors alive
    if job.with_cublas:
        announce(CUBLAS)
        rivals.append(cublas(job.case, TensorMaker(_DEVICE)))
        row.entries[CUBLAS], graphs[CUBLAS] = Entry(), _graph(job.case, rivals[-1])
    if job.humming:
        announce(HUMMING)
        rivals.append(job.humming.launchable(TensorMaker(_DEVICE)))
        accuracy = _Checker(rivals[-1], job.with_references).accuracy(1)
        row.entries[HUMMING] = Entry(verdict=judge_alone(accuracy, may_vary=True), accuracy=accuracy)
        graphs[HUMMING] = _graph(job.case, rivals[-1])

    announce(None)
    for name, microseconds in zip(graphs, median_microseconds(list(graphs.values()), _ROUNDS)):
        row.entries[name].microseconds = microseconds
    return row


def _graph(case: LibraryCase, data: Launchable) -> LaunchGraph:
    """A short kernel runs about twelve times, on each copy of its weights equally often."""
    return LaunchGraph(data.launch, data.copies * max(1, 12 // data.copies) if case.flops < 3e10 else 2)


class _Checker:
    """Holds each launch to the reference, and to the first launch that it saw."""

    def __init__(self, data: Launchable, with_reference: bool) -> None:
        self._data = data
        self._expected = data.expected() if with_reference else None
        self._first: TorchTensor | None = None

    def accuracy(self, launches: int) -> Accuracy:
        outputs: list[TorchTensor] = []
        for number in range(launches):
            self._data.output.fill_(0 if self._data.adds_with_atomics else float("nan"))
            self._data.launch(number)
            if not any(_same_bits(self._data.output, seen) for seen in outputs):
                outputs.append(self._data.output.clone())
        if self._first is None:
            self._first = outputs[0]
        return Accuracy(
            all(_same_bits(output, self._first) for output in outputs),
            self._worst(outputs, self._value(self._first)),
            None if self._expected is None else self._worst(outputs, self._expected),
        )

    def _value(self, output: TorchTensor) -> TorchTensor:
        return output.double().sum(0) if self._data.holds_partial_sums else output.double()

    def _worst(self, outputs: Sequence[TorchTensor], yardstick: TorchTensor) -> Deviation:
        errors = (self._value(output) - yardstick for output in outputs)
        sizes = torch.stack([_norm_and_peak(error) for error in errors]).amax(0)
        return Deviation(*(sizes / _norm_and_peak(yardstick)).tolist())


def _norm_and_peak(tensor: TorchTensor) -> TorchTensor:
    return torch.stack([tensor.norm(), tensor.abs().amax()])


def _same_bits(left: TorchTensor, right: TorchTensor) -> bool:
    return torch.equal(left.view(torch.int16), right.view(torch.int16))
