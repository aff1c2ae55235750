"""The `simulation` fixture. Every run of pytest loads this, so it imports nothing heavy."""

from __future__ import annotations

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


def _ask_for_fixture(node: Any, fixtures: list[str]) -> None:
    if node.get_closest_marker("simulate") and "simulation" not in fixtures:
        fixtures.append("simulation")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    _ask_for_fixture(metafunc.definition, metafunc.fixturenames)
    if "simulation" in metafunc.fixturenames and len(targets := _settings(metafunc.definition)[0]) > 1:
        metafunc.parametrize("simulation", targets, indirect=True)


def pytest_itemcollected(item: pytest.Item) -> None:
    """After parametrizing, pytest drops the fixtures that no argument names."""
    if isinstance(item, pytest.Function):
        _ask_for_fixture(item, item.fixturenames)


@pytest.fixture
def simulation(request: pytest.FixtureRequest) -> Iterator[Simulation]:
    """The test runs inside `with tritonlite.simulate(...)`, and gets the simulation."""
    given: Any = request
    targets, options = _settings(given.node)
    with tritonlite.simulate(getattr(request, "param", targets[0]), **options) as opened:
        yield opened
