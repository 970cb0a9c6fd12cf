"""Fills the Jinja2 templates."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kernloom.base.resources import TEMPLATES
from kernloom.base.text import comment_text


def _line_comments(paragraphs: Iterable[str], mark: str) -> str:
    """Wraps paragraphs into comment lines, of which none ends in a backslash. An empty paragraph is a blank line."""
    wrap = textwrap.TextWrapper(112, break_long_words=False, break_on_hyphens=False).wrap
    lines = [line for paragraph in paragraphs for line in wrap(comment_text(paragraph)) or [""]]
    return "\n".join(f"{mark} {line}".rstrip("\\ ") for line in lines)


def _comment(paragraphs: Iterable[str]) -> str:
    return "\n".join(filter(None, ["/*", _line_comments(paragraphs, " *"), " */"]))


def _continued(expression: str) -> str:
    """Breaks a long expression of the preprocessor into lines."""
    return " \\\n        ".join(textwrap.wrap(expression, 104, break_long_words=False, break_on_hyphens=False))


def _markdown(text: str) -> str:
    """Escapes plain text for rustdoc, which would run a fenced block as a test and pass HTML on."""
    return re.sub(r"[][\\`~<>*]", r"\\\g<0>", comment_text(text))


def _quoted(text: str) -> str:
    """Returns a string literal that is valid in JSON and in TOML."""
    return json.dumps(comment_text(text))


def _rows(values: Iterable[int], bits: int, suffix: str = "") -> list[str]:
    return textwrap.wrap(", ".join(f"0x{value:0{bits // 4}x}{suffix}" for value in values), 98)


@cache
def environment() -> Environment:
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters.update(
        comment=_comment,
        continued=_continued,
        line_comments=_line_comments,
        markdown=_markdown,
        quoted=_quoted,
        rows=_rows,
    )
    jinja.tests["endswith"] = str.endswith
    return jinja


def fill(template: str, **values: Any) -> str:
    return environment().get_template(template + ".j2").render(values)
