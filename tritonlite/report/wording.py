"""Phrases that the terminal tables, the page and the layout tool share."""

from __future__ import annotations

from tritonlite.layout.banks import SharedAccess
from tritonlite.layout.conversion import ConversionPlan, Scope
from tritonlite.wording import counted

SCOPE_COSTS = {
    Scope.NONE: "free: the layouts are the same",
    Scope.REGISTER: "free: each thread renames its registers",
    Scope.LANE: "data moves between the lanes of a warp, by shuffles or through shared memory",
    Scope.WARP: "data moves between warps, through shared memory and a barrier",
    Scope.CTA: "data moves between CTAs, through distributed shared memory and a cluster barrier",
}


def remote_traffic(plan: ConversionPlan) -> str:
    return f"{counted(plan.remote_elements, 'element')}, {counted(plan.remote_bytes, 'byte')}"


def conflicts(access: SharedAccess) -> str:
    return f"{access.ways}-way conflicts" if access.conflicts else "no conflicts"
