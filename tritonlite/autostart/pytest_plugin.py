"""The `simulation` fixture. Every run of pytest loads this, so it imports nothing heavy."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

import tritonlite

if TYPE_CHECKING:
    from tritonlite.hook.simulation import Simulation


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tritonlite").addoption(
        "--simulate-targets",
        default="sm_90",
        metavar="sm_80,sm_90",
        help="the targets of each test that uses the `simulation` fixture, unless its mark names its own",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "simulate(*targets, **options): run under `tritonlite.simulate`, once for each target"
    )


def _settings(node: Any) -> tuple[list[str], dict[str, Any]]:
    """The marks of a module, a class and a function add up, and the nearest wins."""
    targets: list[str] = node.config.getoption("simulate_targets").split(",")
    options: dict[str, Any] = {}
    for mark in reversed(list(node.iter_markers("simulate"))):
        options |= mark.kwargs
        targets = [options.pop("target")] if "target" in options else list(mark.args) or targets
    return targets, options


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("simulate") and "simulation" not in metafunc.fixturenames:
        metafunc.fixturenames.append("simulation")
    if "simulation" in metafunc.fixturenames and len(targets := _settings(metafunc.definition)[0]) > 1:
        metafunc.parametrize("simulation", targets, indirect=True)


@pytest.fixture(autouse=True)
def tritonlite_simulate_mark(request: pytest.FixtureRequest) -> None:
    """Opens the simulation of a marked test before its other fixtures, which may launch kernels too."""
    given: Any = request
    if given.node.get_closest_marker("simulate"):
        request.getfixturevalue("simulation")


@pytest.fixture
def simulation(request: pytest.FixtureRequest) -> Iterator[Simulation]:
    """The test runs inside `with tritonlite.simulate(...)`, and gets the simulation."""
    given: Any = request
    targets, options = _settings(given.node)
    if len(targets) > 1 and not hasattr(request, "param"):
        message = f"pytest cannot parametrize this test, so it runs only for {targets[0]}"
        warnings.warn(message, tritonlite.TritonliteWarning, stacklevel=1)
    with tritonlite.simulate(getattr(request, "param", targets[0]), **options) as opened:
        yield opened
