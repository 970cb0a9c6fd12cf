"""Vega-Lite, through vl-convert. That is a large library, so it is imported only when a report needs it."""

from __future__ import annotations

from functools import cache
from typing import Any

Chart = dict[str, Any]


def svg_text(chart: Chart) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(chart, allowed_base_urls=[]) + "\n"


@cache
def browser_script() -> str:
    """Defines `vegaEmbed`. Bundling it is most of a report's time."""
    import vl_convert

    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
