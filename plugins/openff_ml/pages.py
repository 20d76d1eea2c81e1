"""Renders self-contained HTML pages, whose plots are inline SVG."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jinja2

_MOST_INTERVALS = 6


class Axis:
    """Round ticks that span some values, and their places between two pixels."""

    def __init__(
        self, values: Iterable[float], start: float, end: float, least_span: float = 1e-3
    ) -> None:
        values = list(values)
        low, high = min(values), max(*values, min(values) + least_span)
        steps = (s * 10.0**p for p in range(-4, 300) for s in (1, 2, 5))
        step = next(step for step in steps if step * _MOST_INTERVALS >= high - low)
        self.ticks = [k * step for k in range(math.floor(low / step), math.ceil(high / step) + 1)]
        self.start, self.end = start, end

    def __call__(self, value: float) -> float:
        """Returns a value's pixel."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def render_page(name: str, values: Mapping[str, Any], **helpers: Any) -> str:
    """Fills in a template, named by its path in this package less ``.jinja``."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("openff_ml", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(Axis=Axis, zip=zip, **helpers)
    return environment.get_template(f"{name}.jinja").render(values)
