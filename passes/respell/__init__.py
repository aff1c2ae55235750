"""Rewrites a module for another release, and refuses what has no equivalent there.

The printer already writes each release's spelling of one op or type. These steps cover the rest: where
releases use other ops, or other types, for the same thing.
"""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from tritonlite.diagnostics import failing_on_errors
from tritonlite.passes.respell import barriers, descriptors, hints, layouts, tensor_memory, views
from tritonlite.passes.respell.move import Move
from tritonlite.passes.respell.refusals import refuse_invalid, refuse_missing
from tritonlite.release import Release
from tritonlite.syntax.source import candidates_of, set_candidates

_STEPS = (
    hints.drop_scheduling_notes,
    hints.drop_empty_boundary_checks,
    hints.respell_cache_hints,
    layouts.respell_encodings,
    layouts.convert_for_shape_ops,
    layouts.drop_register_copies,
    views.give_rings_a_dimension,
    views.respell_views,
    barriers.respell_mbarriers,
    barriers.respell_cta_barriers,
    barriers.respell_cluster_barriers,
    barriers.respell_launch_control,
    descriptors.respell_descriptors,
    descriptors.respell_fp4_coordinates,
    descriptors.respell_store_waits,
    tensor_memory.respell_slices,
    tensor_memory.copy_shared_scales,
    tensor_memory.wait_for_synchronous_dots,
    tensor_memory.respell_dots,
    tensor_memory.respell_copies,
)


def respell(module: ModuleOp, release: Release) -> None:
    """Raises `TritonliteError`, naming each op that `release` has no equivalent of."""
    move = Move(module, candidates_of(module), release)
    set_candidates(module, frozenset({release}))
    if move.sources != candidates_of(module):
        for step in _STEPS:
            with failing_on_errors():
                step(move)
        move.keep_alias_names()
    with failing_on_errors():
        refuse_missing(move)
    refuse_invalid(move)
