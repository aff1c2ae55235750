"""Ordinary Triton launches with no GPU. See docs/simulate.md."""

from tritonlite.hook.simulation.kernels import SimulatedKernel
from tritonlite.hook.simulation.session import SimulatedLaunch, Simulation, simulate

__all__ = ["SimulatedKernel", "SimulatedLaunch", "Simulation", "simulate"]
