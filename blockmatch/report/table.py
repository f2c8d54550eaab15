"""The table of all runs, as cells for the page and the terminal, and as Markdown and LaTeX."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from blockmatch.report.wording import shared_settings, shown, subject_of
from blockmatch.sweeping.findings import Findings, Outcome
from blockmatch.sweeping.results import Row
from blockmatch.util.shell import is_safe_to_show


class Column(NamedTuple):
    key: str
    title: str
    form: str  # empty for text
    meaning: str
    brief_title: str = ""  # for the few columns that a terminal or a paper has room for
    divisor: float = 1

    def cell(self, row: Row) -> str:
        value = row[self.key]
        return shown(value and value / self.divisor, self.form) if self.form else value or ""


_BITS = Column("vector_bits_per_pixel", "Vector bpp", ".4f", "Estimated bits per pixel to code the vectors")
_COLUMNS = (
    Column("psnr", "PSNR dB", ".2f", "PSNR of the mean squared error", "PSNR dB"),
    Column("u_psnr", "U dB", ".2f", "PSNR of the U plane, moved by the luma's vectors", "U dB"),
    Column("v_psnr", "V dB", ".2f", "The same for the V plane", "V dB"),
    Column("ms_per_frame", "ms per frame", ".2f", "CPU time of building and querying", "ms/frame"),
    Column("loss", "Worst loss dB", ".2f", "Below the best run, on its worst clip", "worst loss dB"),
    Column("gap", "Gap dB", ".2f", "How far below its baseline", "gap dB"),
    Column("baseline", "Baseline", "", "The exhaustive search with the same block and radius", "baseline"),
    Column("optimal_share", "Optimal", ".1%", "Blocks that cost no more than the baseline's", "optimal"),
    Column("mean_ratio", "Mean ratio", ".3f", "Distance found over the best distance", "ratio"),
    Column("worst_ratio", "Worst ratio", ".1f", "That ratio for the worst block"),
    Column("within_c_share", "Within c", ".1%", "Blocks within c times the best distance"),
    Column("promised_probability", "Promised", ".1%", "What SRS guarantees for that share"),
    Column("mean_psnr", "Mean PSNR", ".2f", "Mean of the frames' PSNRs, without perfect frames"),
    Column("build_ms_per_frame", "Build ms", ".2f", "Building the index, and any training"),
    Column("query_ms_per_frame", "Query ms", ".2f", "The rest of the search"),
    Column("comparisons_per_block", "Comp. per block", ",.1f", "Block costs computed", "comparisons/block"),
    _BITS,
    Column("widest_radius", "Widest radius", ".0f", "The largest radius that any frame was searched with"),
    Column("index_bytes", "Index MB", ".1f", "Size of a frame's index", divisor=1e6),
)
_LONE_LOSS = Column("loss", "Loss dB", ".2f", "How far below the best run", "loss dB")
_LATEX = str.maketrans(
    {each: "\\" + each for each in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


class Table:
    def __init__(self, findings: Findings) -> None:
        self.outcomes = findings.outcomes
        self._starred = {each.entry.settings for each in findings.front()}
        rows = [each.row for each in self.outcomes]
        baselines = {row["baseline"] for row in rows} - {None}
        is_needed = {
            "baseline": len(baselines) > 1,
            "loss": bool(baselines) and any(row["loss"] != row["gap"] for row in rows),
        }
        self.columns = [
            _LONE_LOSS if each.key == "loss" and len(findings.clips) == 1 else each
            for each in _COLUMNS
            if is_needed.get(each.key, any(row[each.key] is not None for row in rows))
        ]
        self.brief_columns = [each for each in self.columns if each.brief_title]
        if any(each.entry.settings.is_priced for each in self.outcomes):
            self.brief_columns.append(_BITS._replace(brief_title="vector bits/pixel"))
        shared = shared_settings(findings)
        self.caption = (
            f"{subject_of(findings)}."
            + (f" Settings in common: {shared}." if shared else "")
            + (f" Gaps are to {baselines.pop()}." if len(baselines) == 1 else "")
        )

    def is_on_front(self, outcome: Outcome) -> bool:
        return outcome.entry.settings in self._starred

    def as_markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _on_one_line(text))

        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(cells)} |\n"

        return (
            f"Table: {escaped(self.caption)} ★ marks the Pareto front of PSNR and time.\n\n"
            + line(["Setting", *(column.title for column in self.columns)])
            + line([":--", *("--:" if column.form else ":--" for column in self.columns)])
            + "".join(
                line(
                    [
                        escaped(each.entry.label) + " ★" * self.is_on_front(each),
                        *(escaped(column.cell(each.row)) for column in self.columns),
                    ]
                )
                for each in self.outcomes
            )
        )

    def as_latex(self) -> str:
        def escaped(text: str) -> str:
            return _on_one_line(text).translate(_LATEX)

        def cell(column: Column, row: Row) -> str:
            text = escaped(column.cell(row))
            return text.replace("-", "$-$").replace("inf", r"$\infty$") if column.form else text

        def stacked(title: str) -> str:
            return r"\shortstack[r]{" + title.replace(" ", r"\\", 1) + "}"

        columns = self.brief_columns
        header = ["Setting", *(stacked(column.title) for column in columns)]
        rows = [
            [
                escaped(each.entry.label) + r" $\star$" * self.is_on_front(each),
                *(cell(column, each.row) for column in columns),
            ]
            for each in self.outcomes
        ]
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escaped(self.caption)} $\star$ marks the Pareto front of PSNR and time.}}",
            r"\smallskip\setlength{\tabcolsep}{3pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{''.join('r' if column.form else 'l' for column in columns)}}}",
            r"\toprule",
            " & ".join(header) + r" \\",
            r"\midrule",
            *(" & ".join(cells) + r" \\" for cells in rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _on_one_line(text: str) -> str:
    return "".join(each if is_safe_to_show(each) else "?" for each in text)
