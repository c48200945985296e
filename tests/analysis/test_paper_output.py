"""Default line styles, and LaTeX tables."""

import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from conspec_repro.analysis.latex import ACCENTS, ESCAPES, escape_latex
from conspec_repro.analysis.style import COLOURS, complete_line_styles
from conspec_repro.analysis.tables import to_latex

LATEX_ENGINE = next(filter(shutil.which, ["pdflatex", "lualatex", "xelatex"]), None)
HOSTILE_LABELS = [
    "*star",
    "[1em] 100% a_b & c #1 ~ ^^M $x$",
    r"\end{tabular}\undefined{",
    "two\n\nparagraphs\x00\x7f",
    '"quoted" !` ?` a--b <|>',
    "λ=0.2, 𝒯=0.6, γ≥0.9, naïve Škoda, 中文 🙂 \u202e",
    "".join(ESCAPES),
    "".join(f"a{accent}e{accent}" for accent in ACCENTS),
]


def test_default_styles_are_distinct_and_avoid_chosen_colours():
    styles = complete_line_styles([{}] * 168)
    assert len({(style["color"], style["linestyle"], style["marker"]) for style in styles}) == 168
    first, second = complete_line_styles([{"linestyle": "dashed"}, {"color": COLOURS[0].lower()}])
    assert (first["color"], first["linestyle"], second) == (COLOURS[1], "dashed", {"color": COLOURS[0].lower()})


def test_latex_escapes_match_manual_translation():
    assert escape_latex("-1.5 [-2, ∞]") == r"$-$1.5 {[}$-$2, $\infty$]"
    assert escape_latex("*CartPole-v1 λ é 中 a--b") == r"{*}CartPole-v1 $\lambda$ \'{e} {[}U+4E2D] a-{}-b"


def test_latex_is_printable_ascii():
    text = "".join(map(chr, range(0x3000)))
    assert all(" " <= character <= "~" for character in escape_latex(text))


@pytest.mark.skipif(not LATEX_ENGINE, reason="no LaTeX engine is on PATH")
def test_latex_table_with_hostile_labels_compiles_without_packages():
    table = pd.DataFrame({"Condition": HOSTILE_LABELS, "Final return, median": "-1.00 [-∞, 2]", "Empty": ""})
    Path("table.tex").write_text(to_latex(table))
    Path("paper.tex").write_text(r"\documentclass{article}\begin{document}\input{table}\end{document}")
    command = [LATEX_ENGINE, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout
    assert "Missing character" not in Path("paper.log").read_text(errors="replace")
    assert "Empty" not in to_latex(table)
