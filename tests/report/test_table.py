import shutil
import subprocess
from math import inf

import pytest
from markdown_it import MarkdownIt

from blockmatch.report.table import Table
from tests.sweeping.outcomes import findings_of

NAME = "a_b & 100% #1 {x} $5 ~^ \\input <i>|*[y](z)* `q`\n\n.mp4"
METHOD = "[my_search:<lambda>|x"


@pytest.fixture
def table():
    figures = {"exact block=8": (inf, 4), "exact block=16": (30, 2)}
    clips = {NAME: lambda label: figures.get(label, (30.5, 1))}
    return Table(findings_of(clips, method=["exact", METHOD], block="8,16"))


def test_markdown_keeps_text_as_text(table):
    tokens = MarkdownIt().enable("table").parse(table.as_markdown())
    parts = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in parts for child in children} == {"text"}
    caption, *cells = (children[0].content for children in parts)
    assert NAME.replace("\n", "?") in caption
    rows = [cells[start : start + 8] for start in range(0, len(cells), 8)]
    assert rows[0][:6] == ["Setting", "PSNR dB", "ms per frame", "Loss dB", "Gap dB", "Baseline"]
    assert rows[3] == [f"{METHOD} block=16", "30.50", "1.00", "inf", "-0.50", "exact block=16", "1.0", "8"]


def test_latex_is_escaped(table):
    latex = table.as_latex()
    assert r"a\_b \& 100\% \#1 \{x\} \$5 \textasciitilde{}\textasciicircum{} \textbackslash{}input" in latex
    assert r"block=16 & 30.50 & 1.00 & $\infty$ & $-$0.50 & exact block=16 & 1.0 \\" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_compiles_and_fits_the_page(table, tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{table.as_latex()}\\end{{document}}", encoding="utf-8")
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, timeout=120)
    assert b"Overfull" not in log
