"""Arguments and the reference of vLLM's causal attention, launched through its own wrappers."""

from __future__ import annotations

from typing import Any

from tritonlite.tools.bench_libraries.cases import HEAD_SIZE, KEY_HEADS, QUERY_HEADS, LibraryCase
from tritonlite.tools.bench_libraries.operands import Launchable, TensorMaker, TorchTensor, torch

_PAGE_TOKENS = 16


def vllm_unified(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    queries, sequences, keys = case.tokens, case.n, case.k
    is_fp8, pages = case.weights == "fp8", sequences * keys // _PAGE_TOKENS
    q = make.normal(torch.bfloat16, sequences * queries, QUERY_HEADS, HEAD_SIZE)
    cache_type = torch.float8_e4m3fn if is_fp8 else torch.bfloat16
    k, v = (make.normal(cache_type, pages, _PAGE_TOKENS, KEY_HEADS, HEAD_SIZE) for _ in range(2))
    out = make.empty(torch.bfloat16, *q.shape)
    starts, lengths = make.table(range(0, (sequences + 1) * queries, queries)), make.table([keys] * sequences)
    page_table, descale = make.table(range(pages)).view(sequences, -1), make.table([1.0], torch.float32)

    def launch(_: int) -> None:
        causal, no_window, softcap = True, (-1, -1), 0
        module.unified_attention(
            q, k, v, out, starts, queries, lengths, keys, HEAD_SIZE**-0.5, causal, no_window, page_table,
            softcap, None, descale, descale, kv_quant_mode=module.KVQuantMode(int(is_fp8)),
        )  # fmt: skip

    return Launchable(launch, out, lambda: _expected(q, k, v, sequences))


def vllm_prefill(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    q = make.normal(torch.bfloat16, case.tokens, QUERY_HEADS, HEAD_SIZE)
    k, v = (make.normal(torch.bfloat16, case.tokens, KEY_HEADS, HEAD_SIZE) for _ in range(2))
    out = make.empty(torch.bfloat16, *q.shape)
    starts, lengths = make.table([0]), make.table([case.tokens])
    return Launchable(
        lambda _: module.context_attention_fwd(q, k, v, out, starts, lengths, case.tokens),
        out,
        lambda: _expected(q, k, v, 1),
    )


def _expected(q: TorchTensor, k: TorchTensor, v: TorchTensor, sequences: int) -> TorchTensor:
    """The queries are each sequence's last tokens. One key head at a time bounds the scores' memory."""
    by_key_head = q.double().view(sequences, -1, KEY_HEADS, QUERY_HEADS // KEY_HEADS, HEAD_SIZE)
    k, v = (tensor.double().view(sequences, -1, KEY_HEADS, HEAD_SIZE) for tensor in (k, v))
    queries, keys = by_key_head.shape[1], k.shape[1]
    future = torch.ones(queries, keys, dtype=torch.bool, device=q.device).triu(keys - queries + 1)
    heads: list[TorchTensor] = []
    for head in range(KEY_HEADS):
        scores = torch.einsum("sqhd,skd->shqk", by_key_head[:, :, head], k[:, :, head]) * HEAD_SIZE**-0.5
        attention = scores.masked_fill_(future, float("-inf")).softmax(-1)
        heads.append(torch.einsum("shqk,skd->sqhd", attention, v[:, :, head]))
    return torch.stack(heads, 2).reshape(q.shape)
