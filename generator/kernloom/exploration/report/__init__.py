"""Turns an exploration into files for people: a page, a spreadsheet and a picture."""

from __future__ import annotations

from kernloom.exploration.report.charts import front_picture
from kernloom.exploration.report.page import page_text
from kernloom.exploration.report.printable import printable
from kernloom.exploration.report.spreadsheet import csv_text
from kernloom.exploration.report.variants import distinct_variants
from kernloom.exploration.report.vega import svg_text
from kernloom.exploration.results import Exploration


def report_files(exploration: Exploration) -> dict[str, str]:
    """The text of each file, by its name."""
    exploration = printable(exploration)
    points = distinct_variants(exploration)
    return {
        "report.html": page_text(exploration, points),
        "results.csv": csv_text(exploration),
        "front.svg": svg_text(front_picture(exploration, points)),
    }
