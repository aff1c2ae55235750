"""Shared memory, and copies into it."""

from __future__ import annotations

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Operation
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import (
    BOOL_TENSOR,
    I32,
    INT_TENSOR,
    MEMDESC,
    POINTER,
    POINTER_LIKE,
    TENSOR,
    TOKEN,
    mask_of,
    pointee_of,
)
from tritonlite.dialects.directives import CACHE_HINTS, stray_space
from tritonlite.dialects.enums import RMWKind
from tritonlite.dialects.events import Commit, Deliver, Engine, Wait
from tritonlite.dialects.traits import Effects
from tritonlite.dialects.tt.memory import CachedOp
from tritonlite.release import since, spelling
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Directive, Parsed, Syntax, Values, parse_uses, printing_release
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import BOOL, FLAG, INT32, STRING, int_of, one_of
from tritonlite.syntax.token_parser import require

ALLOCATION = Syntax("(? $src?)&space{} : @signature", space=stray_space(spelling.EMPTY_OPERANDS_KEEP_SPACE))
ALLOCATES = Effects(allocates="result", writes="result")
_TOKEN_SPACE = stray_space(spelling.EMPTY_TOKENS_KEEP_SPACE)


class LocalAllocOp(TritonOp):
    name = "ttg.local_alloc"
    src = opt_operand_def(TENSOR)
    result = result_def(MEMDESC)
    alignment = opt_prop_def(INT32)
    traits = traits_def(ALLOCATES, ALLOCATION, Infers(inference.in_memory))


class LocalDeallocOp(TritonOp):
    name = "ttg.local_dealloc"
    src = operand_def(MEMDESC)
    traits = traits_def(Effects(frees="src"), Syntax(" $src{} : @src"))


class LocalLoadOp(TritonOp):
    name = "ttg.local_load"
    src = operand_def(MEMDESC)
    token = opt_operand_def(TOKEN)
    result = result_def(TENSOR)
    traits = traits_def(
        Effects(reads="src"),
        Syntax(" $src(? token $token?){} : @src -> @result"),
        Infers(inference.in_registers),
    )


class LocalStoreOp(TritonOp):
    name = "ttg.local_store"
    src = operand_def(TENSOR)
    dst = operand_def(MEMDESC)
    traits = traits_def(Effects(writes="dst"), Syntax(" $src, $dst{} : @src -> @dst"))


class LocalGatherOp(TritonOp):
    name = "ttg.local_gather"
    src = operand_def(MEMDESC)
    indices = operand_def(INT_TENSOR)
    token = opt_operand_def(TOKEN)
    result = result_def(TENSOR)
    axis = prop_def(INT32)
    traits = traits_def(
        Effects(reads="src"),
        Available(since("3.7")),
        Syntax(" $src[$indices](? token $token?){} : @src, @indices -> @result"),
        Infers(inference.gathered),
    )


class LocalScatterOp(TritonOp):
    name = "ttg.local_scatter"
    dst = operand_def(MEMDESC)
    values = operand_def(TENSOR)
    indices = operand_def(INT_TENSOR)
    token = opt_operand_def(TOKEN)
    axis = prop_def(INT32)
    traits = traits_def(
        Effects(writes="dst"),
        Available(since("3.7")),
        Syntax(" $dst[$indices], $values(? token $token?){} : @dst, @indices, @values"),
    )


class LocalAtomicScatterRMWOp(TritonOp):
    name = "ttg.local_atomic_scatter_rmw"
    dst = operand_def(MEMDESC)
    values = operand_def(TENSOR)
    indices = operand_def(INT_TENSOR)
    mask = opt_operand_def(BOOL_TENSOR)
    result = result_def(TENSOR)
    atomic_rmw_op = prop_def(one_of(RMWKind))
    axis = prop_def(INT32)
    traits = traits_def(
        Effects(reads="dst", writes="dst"),
        Available(since("3.8")),
        Syntax(" $atomic_rmw_op, $dst[$indices], $values(?, $mask?){} : @signature"),
    )


class AsyncCopyGlobalToLocalOp(CachedOp):
    name = "ttg.async_copy_global_to_local"
    src = operand_def(POINTER_LIKE)
    dst = operand_def(MEMDESC)
    mask = opt_operand_def(BOOL_TENSOR)
    other = opt_operand_def(TENSOR)
    bulk_size = opt_operand_def(I32)
    barrier = opt_operand_def(MEMDESC)
    token = result_def(TOKEN)
    is_volatile = opt_prop_def(BOOL, prop_name="isVolatile")
    use_bulk = opt_prop_def(BOOL, prop_name="useBulk")
    contiguity = opt_prop_def(INT32)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        Effects(
            reads="src",
            writes="dst",
            by=lambda op: Engine.CP_ASYNC if op.barrier is None else Engine.TMA_LOAD,
            then=lambda op: [] if op.barrier is None else [Deliver(op.barrier, op.bulk_size)],
        ),
        Available(bulk_size=FB, barrier=FB, use_bulk=FB),
        Syntax(
            " $src, $dst(? mask $mask?)(? other $other?)(? bulk_size $bulk_size : @bulk_size?)"
            "(? barrier $barrier : @barrier?)&hints{} : @src -> @~dst",
            hints=CACHE_HINTS,
            mask=mask_of("src"),
            other=pointee_of("src"),
        ),
    )


def _parse_committed(parser: Parser, parsed: Parsed) -> None:
    start, keyword = parser.pos, parser.parse_optional_characters("tokens")
    before = parser.lexer.input.content[max(0, start - 200) : start].rstrip(" ")
    if keyword or not before.endswith("\n"):
        parsed.uses["input_tokens"] = parse_uses(parser)
    if parsed.uses.get("input_tokens"):
        require(parser, spelling.COMMIT_TOKENS_KEYWORD if keyword else spelling.COMMIT_BARE_TOKENS, start)


def _print_committed(printer: Printer, op: Operation, values: Values) -> None:
    keyword = printing_release(printer).has(spelling.COMMIT_TOKENS_KEYWORD)
    if op.operands:
        printer.print_string(" tokens " if keyword else " ")
        printer.print_list(op.operands, printer.print_ssa_value)
    elif not keyword and not op.attributes and op.location is UNKNOWN_LOC:
        printer.print_string(" {}")  # or the next line's result would be read as a token


class AsyncCommitGroupOp(TritonOp):
    name = "ttg.async_commit_group"
    input_tokens = var_operand_def(TOKEN)
    async_token = result_def(TOKEN)
    traits = traits_def(
        Effects(then=lambda op: [Commit(Engine.CP_ASYNC)]),
        Syntax("&tokens&space{}", tokens=Directive(_parse_committed, _print_committed), space=_TOKEN_SPACE),
    )


class AsyncWaitOp(TritonOp):
    name = "ttg.async_wait"
    async_token = var_operand_def(TOKEN)
    ret_token = result_def(TOKEN)
    num = prop_def(INT32)
    traits = traits_def(
        Effects(then=lambda op: [Wait(Engine.CP_ASYNC, int_of(op.num))]),
        Syntax("(? $async_token?)&space{}", space=_TOKEN_SPACE),
    )


class GlobalScratchAllocOp(TritonOp):
    name = "ttg.global_scratch_alloc"
    result = result_def(POINTER)
    nbytes = prop_def(INT32)
    alignment = prop_def(INT32)
    third_party_allocation = opt_prop_def(FLAG)
    shared_cluster_state = opt_prop_def(FLAG)
    backend = opt_prop_def(STRING)
    traits = traits_def(Effects(allocates="result"), Syntax("{} : @result"))


class RemoteShmemStoreOp(TritonOp):
    name = "ttg.remote_shmem_store"
    src = operand_def(TENSOR)
    dst = operand_def(MEMDESC)
    cta_rank = operand_def(I32)
    traits = traits_def(
        Effects(writes="dst", ordered=True),
        Available(FB),
        Syntax(" $src, rank $cta_rank, $dst{} : @src -> @dst"),
    )


_REMOTE = Syntax(" $src, rank $cta_rank, $dst barrier $barrier{} : @src -> @dst barrier_ty @barrier")


class AsyncRemoteShmemStoreOp(TritonOp):
    name = "ttg.async_remote_shmem_store"
    src = operand_def(TENSOR)
    dst = operand_def(MEMDESC)
    cta_rank = operand_def(I32)
    barrier = operand_def(MEMDESC)
    traits = traits_def(
        Effects(writes="dst", by=Engine.REMOTE_STORE, ordered=True, then=lambda op: [Deliver(op.barrier)]),
        Available(FB),
        _REMOTE,
    )


class AsyncRemoteShmemCopyOp(TritonOp):
    name = "ttg.async_remote_shmem_copy"
    src = operand_def(MEMDESC)
    dst = operand_def(MEMDESC)
    cta_rank = operand_def(I32)
    barrier = operand_def(MEMDESC)
    traits = traits_def(
        Effects(
            reads="src", writes="dst", by=Engine.TMA_LOAD, ordered=True, then=lambda op: [Deliver(op.barrier)]
        ),
        Available(FB),
        _REMOTE,
    )
