"""Text, JSON and HTML views of analysis results."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tritonlite.driver.pipeline import PipelineRun


def render(run: PipelineRun, kind: str) -> str:
    """The report of a run whose input could be read, as "json", "text" or "html"."""
    from tritonlite.report.findings import collect

    if kind == "json":
        from tritonlite.report.as_json import to_json as view
    elif kind == "text":
        from tritonlite.report.as_text import to_text as view
    elif kind == "html":
        from tritonlite.report.as_html import to_html as view
    else:
        raise ValueError(f"a report is json, text or html, not '{kind}'")
    return view(collect(run))
