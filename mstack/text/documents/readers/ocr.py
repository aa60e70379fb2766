"""Reading a scanned page with Tesseract, if it and the `ocr` extra are installed."""

from __future__ import annotations

import functools
import importlib.util
import math
import os
import shutil
import statistics
from typing import Any

from mstack.text.documents.readers.lines import Word

ADVICE = "For OCR, install Tesseract and mstack[ocr]"
_DPI = 250
_MOST_PIXELS = 5000  # along a side
_LEGIBLE = 70  # the least mean of Tesseract's confidence in a page's words, out of 100
_TIMEOUT_S = 120


def language() -> str | None:
    """Tesseract's name for the language of scans, or None if OCR is not installed or is turned off."""
    wanted = os.environ.get("MSTACK_OCR", "eng")
    return wanted if wanted not in ("", "off") and _is_installed() else None


@functools.cache
def _is_installed() -> bool:
    return bool(importlib.util.find_spec("pytesseract") and shutil.which("tesseract"))


def words(page: Any, language: str) -> list[Word]:
    """The words on a PDF's page, in points. Raises RuntimeError, with the cause, if they cannot be read."""
    import pytesseract

    scale = min(_DPI / 72, _MOST_PIXELS / max(page.get_size()))
    image = _without_rules(page.render(scale=scale, grayscale=True).to_pil(), scale)
    image.format = "PPM"  # the default, PNG, takes as long to write as the page takes to read
    # In mode 6 a table's row stays one line. Columns are parted later, as on any other page.
    found = pytesseract.image_to_data(
        image, language, f"--psm 6 --dpi {max(round(72 * scale), 70)}", output_type="dict", timeout=_TIMEOUT_S
    )
    rows = [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)]
    lines: dict[tuple[int, ...], list[dict[str, Any]]] = {}
    for row in rows:
        if str(row["text"]).strip(" |_"):  # a table's rules come back as these marks
            lines.setdefault((row["block_num"], row["par_num"], row["line_num"]), []).append(row)
    scores = [float(row["conf"]) for line in lines.values() for row in line]
    if not scores:
        return []
    if statistics.mean(scores) < _LEGIBLE:
        raise RuntimeError("it is too unclear")
    size = statistics.median(max(row["height"] for row in line) for line in lines.values()) * 1.15 / scale
    return [
        Word(str(row["text"]).strip(), row["left"] / scale, (row["left"] + row["width"]) / scale, base, size)
        for line in lines.values()
        for base in [statistics.median(row["top"] + row["height"] for row in line) / scale]
        for row in line
    ]


def _without_rules(image: Any, scale: float) -> Any:
    """A page's image without its long thin lines. Tesseract reads little of what a table's rules enclose."""
    import numpy as np
    from PIL import Image

    def in_runs(ink: Any, points: int) -> Any:
        """The pixels of each horizontal run of ink that is at least this long, by erosion and dilation."""
        steps = [2**n for n in range(max(round(math.log2(points * scale)), 1))]
        for step in steps:
            ink = ink & np.roll(ink, -step, axis=1)
        for step in steps:
            ink = ink | np.roll(ink, step, axis=1)
        return ink

    pixels = np.array(image)
    ink = pixels < 200
    across, down = in_runs(ink, 30), in_runs(ink.T, 30).T
    pixels[(across | down) & ~(in_runs(across.T, 4).T & in_runs(down, 4))] = 255  # a filled area stays
    return Image.fromarray(pixels)
