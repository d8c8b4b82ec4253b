"""The script that draws plotly figures, on the dashboard and in saved pages."""

from pathlib import Path


def source() -> tuple[str, str]:
    """The JavaScript, which defines the function `showChart`, and its style sheet, which is empty."""
    return Path(__file__).with_suffix(".js").read_text(encoding="utf-8"), ""
