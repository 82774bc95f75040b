"""Tables as booktabs floats that fit the page."""

import re
from collections.abc import Sequence
from functools import cache

from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from bearingbench.reports.table import Cell, Table, one_line

PREAMBLE = "% Needs \\usepackage{booktabs,graphicx}\n"
PANEL_CHARACTERS = 104  # a wider table is stacked in panels, so that fitting it leaves the type legible
FLOAT_LINES = 36  # a longer one goes on in further floats
SMALL = 0.75  # the width of a spread's characters, against the others
TIED = r"$^{\approx}$"

# These would come out as other glyphs, or be read as an argument of the line break before them.
_OWN_RULES = {"|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", "−": "$-$"}
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[
        UnicodeToLatexConversionRule(RULE_DICT, {ord(sign): text for sign, text in _OWN_RULES.items()}),
        "defaults",
    ],
    unknown_char_policy="unihex",  # pdfLaTeX cannot set, say, Chinese: give the code point
    unknown_char_warning=False,
)
# Accents and letters that LaTeX's default font encoding lacks.
_NEEDS_OTHER_FONTS = re.compile(r"\\(CYR|cyr|k\b|DH|dh|DJ|dj|TH|th|NG|ng|guil|quot|mathbb|mathfrak|mathscr)")


@cache
def _character(character: str) -> str:
    text = _ENCODER.unicode_to_latex(character)
    return f"U+{ord(character):04X}" if _NEEDS_OTHER_FONTS.search(text) else text


def escape(text: str) -> str:
    text = re.sub(r"(?<![\w-])-(?=\d)", "−", one_line(text))
    return "{}".join("".join(map(_character, part)) for part in re.split(r"(?<=-)(?=-)", text))  # no dashes


def _cell(cell: Cell) -> str:
    text = rf"\textbf{{{escape(cell.text)}}}" if cell.best else escape(cell.text)
    spread = rf"{{\scriptsize$\pm${cell.spread}}}" if cell.spread else ""
    marks = rf"\textsuperscript{{{cell.marks}}}" if cell.marks else ""
    return text + spread + TIED * cell.tied + marks


def _width(table: Table, index: int) -> float:
    cells = (row[index] for row in table.rows)
    widths = (len(cell.text) + SMALL * (len(cell.spread) + len(cell.marks) + cell.tied) for cell in cells)
    return max([len(table.columns[index].heading), *widths]) + 2


def _tabular(table: Table, panel: list[int], rows: range) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    alignment = "".join("r" if table.columns[index].numeric else "l" for index in panel)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    groups = [(name, panel.index(group[0]) + 1, len(group)) for name, group in table.groups(panel)]
    if any(name for name, _, _ in groups):
        lines.append(line([rf"\multicolumn{{{size}}}{{c}}{{{escape(name)}}}" for name, _, size in groups]))
        lines.append("".join(rf"\cmidrule(lr){{{at}-{at + size - 1}}}" for name, at, size in groups if name))
    lines.append(line([escape(table.columns[index].heading) for index in panel]))
    for number in rows:
        cells = [_cell(table.rows[number][index]) for index in panel]
        if number == rows.start or table.starts_block(number):
            lines.append(r"\midrule")
        elif table.keys > 1:
            cells[0] = ""
        lines.append(line(cells))
    return [*lines, r"\bottomrule", r"\end{tabular}"]


def _fitted(tabular: list[str]) -> list[str]:
    """Scaled down to the line if it is wider, and never up."""
    opening = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    return [opening, *tabular[:-1], tabular[-1] + r"}\par\smallskip"]


def _floats(table: Table) -> list[str]:
    panels = table.panels(lambda index: _width(table, index), PANEL_CHARACTERS)
    step = max(FLOAT_LINES // len(panels) - 2, 5)
    notes = [
        *table.legend(r"\textbf{Bold:}", TIED, "--"),
        *(rf"\textsuperscript{{{mark}}}~{escape(text)}" for mark, text in table.footnotes.items()),
        *map(escape, table.notes),
        *(rf"\newline\texttt{{{escape(command)}}}" for command in table.commands),
    ]
    floats = []
    for start in range(0, len(table.rows), step):
        rows = range(start, min(start + step, len(table.rows)))
        lines = [r"\begin{table*}[tp]", r"\centering"]
        if start == 0:
            title = escape(table.title)
            lines += [
                rf"\caption[{{{title}}}]{{{title}. {escape(table.caption)}}}",
                rf"\label{{tab:{table.name}}}",
            ]
        else:
            lines.append(rf"\caption{{{escape(table.title)} (continued).}}")
        lines.append(r"\smallskip\small\setlength{\tabcolsep}{4pt}")
        lines += [line for panel in panels for line in _fitted(_tabular(table, panel, rows))]
        if notes and rows.stop == len(table.rows):
            lines += [r"\parbox{\linewidth}{\footnotesize\raggedright", *notes, "}"]
        floats.append("\n".join([*lines, r"\end{table*}", ""]))
    return floats


def latex(tables: Sequence[Table]) -> str:
    return "\n".join([PREAMBLE, *(each for table in tables for each in _floats(table))])
