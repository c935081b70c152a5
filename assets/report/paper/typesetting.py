"""A table's cells as LaTeX and as Markdown. Names and labels stay text in both."""

import re
from collections.abc import Callable, Iterator

import polars as pl

from ...store import Facts

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
} | {sign: f"\\{sign}" for sign in "&%$#_{}"}
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~$&]")


def as_latex(cells: pl.DataFrame, caption: str) -> str:
    def text(words: str) -> str:
        return " ".join(words.split()).translate(str.maketrans(_LATEX))

    def figure(cell: Facts) -> str:
        mean = rf"\mathbf{{{cell['mean']:.4f}}}" if cell["is_best"] else f"{cell['mean']:.4f}"
        mark = {"better": "^{*}", "worse": r"^{\dagger}"}.get(cell["verdict"], "")
        spread = "" if cell["std"] is None else rf" \pm {cell['std']:.4f}"
        return f"${mean}{mark}{spread}$"

    headings = _headings(cells)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{text(caption)}}}"]
    lines += [rf"\begin{{tabular}}{{l{'c' * len(headings)}}}", r"\toprule"]
    lines.append(" & ".join(["", *map(text, headings)]) + r" \\")
    for group, rows in _groups(cells, figure, "--"):
        lines.append(r"\midrule")
        if group:
            lines.append(rf"\multicolumn{{{len(headings) + 1}}}{{l}}{{\emph{{{text(group)}}}}} \\")
        lines += [" & ".join([text(label), *figures]) + r" \\" for label, *figures in rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def as_markdown(cells: pl.DataFrame, caption: str) -> str:
    def text(words: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", " ".join(words.split()))

    def figure(cell: Facts) -> str:
        mean = f"**{cell['mean']:.4f}**" if cell["is_best"] else f"{cell['mean']:.4f}"
        mark = {"better": r" \*", "worse": " †"}.get(cell["verdict"], "")
        return mean + ("" if cell["std"] is None else f" ± {cell['std']:.4f}") + mark

    headings = _headings(cells)
    table = [["", *map(text, headings)], ["---"] * (len(headings) + 1)]
    for group, rows in _groups(cells, figure, "–"):
        table += [[f"*{text(group)}*", *[""] * len(headings)]] * bool(group)
        table += [[text(label), *figures] for label, *figures in rows]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in table), "", text(caption)])


def _headings(cells: pl.DataFrame) -> list[str]:
    return cells["heading"].unique(maintain_order=True).to_list()


def _groups(
    cells: pl.DataFrame, figure: Callable[[Facts], str], missing: str
) -> Iterator[tuple[str, list[list[str]]]]:
    """Each group's title and its rows. A row is a label, and then a figure for each heading."""
    # Less overlap with the most popular items is better.
    merit = pl.col("mean") * pl.when(pl.col("metric").str.starts_with("IOU")).then(-1).otherwise(1)
    cells = cells.with_columns(is_best=merit == merit.max().over("group", "heading"))
    for group in cells.partition_by("group"):
        rows = (row.to_dicts() for row in group.partition_by("label"))
        yield (
            group["group"][0],
            [
                [
                    row[0]["label"],
                    *(missing if cell["mean"] is None else figure(cell) for cell in row),
                ]
                for row in rows
            ],
        )
