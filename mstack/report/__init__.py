"""Rendering a report as one self-contained HTML file, whose content security policy forbids any request."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources

from mstack.report import advice, charts, wording
from mstack.report.wording import Json


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")


def page(summary: Json, template: str = "report.html") -> str:
    """Render a summary's figures as HTML, with one of this package's templates."""
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    templates = Environment(
        loader=FunctionLoader(_read),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        form.__name__: form for form in (wording.percent, wording.points, wording.decimal, wording.p_text)
    }
    script = _read("slider.js")
    return templates.get_template(template).render(
        summary,
        summary=summary,
        state_of=wording.state_of,
        advice=advice,
        charts=charts,
        verdict=wording.verdict,
        style=_read("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
