"""The ledger's entries, from any number of processes, as one summary: JSON, text or a page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path
from typing import Any

from tritonlite.hook.ledger import Entry
from tritonlite.wording import counted

Summary = dict[str, Any]


def summary_of(entries: Iterable[Entry]) -> Summary:
    """One item of `kernels` for each specialization, however many processes used it."""
    kernels: dict[str, Entry] = {}
    tunings: dict[str, dict[str, Entry]] = {}
    for entry in entries:
        if tuning := entry.get("tuning"):
            shapes = tunings.setdefault(entry["hash"], {})
            if tuning["key"] not in shapes or tuning["source"] == "timed":
                shapes[tuning["key"]] = tuning
            continue
        kernel = kernels.setdefault(entry["hash"], {"compiles": 0, "cache_hits": 0})
        kernel["cache_hits" if entry["cache_hit"] else "compiles"] += 1
        if kernel.get("state") != "failed":
            kernel |= {key: value for key, value in entry.items() if key not in ("cache_hit", "version")}
    for key, kernel in kernels.items():
        kernel["before"], kernel["after"] = (_resources(kernel, which) for which in ("baseline", "chosen"))
        kernel["tuning"] = sorted(tunings.get(key, {}).values(), key=itemgetter("shape"))
    in_order = sorted(
        kernels.values(), key=lambda each: (not each["candidates"], place_of(each), each["hash"])
    )
    return {"version": 1, "kernels": in_order}


def _resources(kernel: Entry, which: str) -> Entry:
    if kernel[which] is None:
        return {"shared_bytes": kernel["shared_bytes"]}
    return kernel["candidates"][kernel[which]]["resources"]


def place_of(kernel: Entry) -> str:
    return f"{kernel['kernel']} ({Path(kernel['file']).name}:{kernel['line']})"


def headline(summary: Summary) -> str:
    kernels = summary["kernels"]
    if not kernels:
        return "no Triton kernel was compiled or loaded"
    states = Counter(kernel["state"] for kernel in kernels)
    parts = [f"{states[state]} {state}" for state in ("rewritten", "unchanged", "failed") if states[state]]
    cached = sum(not kernel["compiles"] for kernel in kernels)
    return f"{counted(len(kernels), 'kernel')}: {', '.join(parts)}; {cached} from a cache"


def facts_of(kernel: Entry) -> list[str]:
    facts = [kernel["reason"].partition("\n")[0]]
    if kernel["races_repaired"]:
        facts.append(f"{counted(kernel['races_repaired'], 'race')} repaired")
    if "registers" in (before := kernel["before"]):
        names = {"registers": "registers", "stack_bytes": "stack bytes", "shared_bytes": "shared bytes"}
        is_stock = not kernel["candidates"][kernel["baseline"]]["ttir_passes"]  # a user's run before it
        changes = [
            f"{name} {f'{before[key]} -> ' * is_stock}{kernel['after'][key]}" for key, name in names.items()
        ]
        both = kernel["races_repaired"] and kernel["candidates"][kernel["baseline"]]["rewrites"]
        facts.append(", ".join(changes) + (" (both with the repairs)" if both else ""))
    return (
        facts
        + [tuning_text(tuning) for tuning in kernel["tuning"]]
        + list(map(_advice_text, kernel.get("advice") or ()))
    )


def _advice_text(advice: Entry) -> str:
    line = f"line {advice['python']['line']}: " if advice["python"] else ""
    return f"{line}{advice['message']} [{advice['rule']}]; fix: {advice['fix']}"


def tuning_text(tuning: Entry) -> str:
    if tuning["source"] == "none":
        return f"not tuned for {tuning['shape']}: {tuning['why']}"
    stock, best = tuning["stock_us"], tuning["chosen_us"]
    stored = ", as stored" if tuning["source"] == "store" else ""
    times = f"{stock:.1f} -> {best:.1f} us ({stock / best:.2f}x)"
    return f"tuned for {tuning['shape']}{stored}: {times} with {tuning['chosen']}"


def summary_text(summary: Summary) -> str:
    """Specializations that fared alike share their lines."""
    lines = [f"tritonlite: {headline(summary)}"]
    alike = Counter((place_of(each), each["state"], *facts_of(each)) for each in summary["kernels"])
    for (place, state, reason, *facts), count in alike.items():
        times = f" x{count}" if count > 1 else ""
        lines += [f"  {place}{times}: {state}: {reason}", *(f"      {fact}" for fact in facts)]
    if missed := sum(each.get("advice") is None for each in summary["kernels"]):
        lines.append(f"  not examined for what makes them slow: {missed}")
    return "\n".join(lines) + "\n"


def summary_page(summary: Summary) -> str:
    import jinja2

    template = Path(__file__).with_name("summary.html.jinja").read_text("utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template)
    return page.render(summary, headline=headline(summary), facts_of=facts_of)
