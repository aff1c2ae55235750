"""Python files of passes that a command or a variable names."""

from __future__ import annotations

from tritonlite.passes.registry import PipelineError, load_passes


def load_or_explain(path: str) -> None:
    """Whatever the file raises becomes a `PipelineError` with its line."""
    from tritonlite.syntax.op import DECLARED_OPS

    try:
        found = load_passes(path)
    except (OSError, PipelineError):
        raise
    except Exception as failure:
        import traceback

        lines = [
            frame.lineno for frame in traceback.extract_tb(failure.__traceback__) if frame.filename == path
        ]
        place = f"{path}:{lines[-1]}" if lines else path
        raise PipelineError(f"{place}: cannot be loaded: {type(failure).__name__}: {failure}") from None
    if not found and all(kind.__module__.startswith("tritonlite.") for kind in DECLARED_OPS.values()):
        raise PipelineError(
            f"{path} defines no pass; a pass is a TritonPass with a 'name' and a 'run' method"
        )
