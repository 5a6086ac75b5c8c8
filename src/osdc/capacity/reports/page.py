"""A report as one HTML file that needs no script, font or network."""

import io
from html import escape
from pathlib import Path
from string import Template

import matplotlib
from matplotlib import rcsetup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osdc.capacity.reports.report import SIMULATED, Bars, Chart, Lines, Report, Table

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "osdc",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": rcsetup.cycler(color=_COLOURS),
    "grid.color": "#e5e7eb",
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_INCHES_A_BAR = 0.17


def write(report: Report, path: Path) -> None:
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    page = template.substitute(
        title=escape(report.title),
        simulated=escape(SIMULATED),
        headline="".join(
            f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
            for name, value in report.headline.items()
        ),
        warnings=_items(report.warnings),
        charts="\n".join(map(_figure, report.charts)),
        tables="\n".join(_table(table) for table in report.tables if table.rows),
        patch=f"<h2>Patch</h2><pre>{escape(report.patch)}</pre>" if report.patch else "",
        assumptions=_items(report.assumptions),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def _items(lines: list[str]) -> str:
    return "".join(f"<li>{escape(line)}</li>" for line in lines)


def _table(table: Table) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in table.headings)
    body = "\n".join(
        "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in table.rows
    )
    title = escape(table.title)
    return f'<h2>{title}</h2><div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>'


def _figure(chart: Chart) -> str:
    wide = isinstance(chart, Lines) and bool(chart.area)
    height = 2.6 if isinstance(chart, Lines) else 1.2 + len(chart.labels) * _INCHES_A_BAR
    drawn = io.StringIO()
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(12 if wide else 5.8, height), layout="constrained")
        axes = figure.add_subplot()
        if isinstance(chart, Lines):
            _draw_lines(axes, chart)
        else:
            _draw_bars(axes, chart)
        if len(chart.series) > 1:
            figure.legend(loc="outside upper right", ncols=6 if wide else 3, frameon=False)
        figure.savefig(drawn, format="svg", metadata=_NO_METADATA)
    svg = drawn.getvalue()
    caption = f"<figcaption>{escape(chart.title)}</figcaption>"
    return f'<figure class="{"wide" if wide else ""}">{caption}{svg[svg.index("<svg") :]}</figure>'


def _draw_lines(axes: Axes, chart: Lines) -> None:
    for name, (x, y) in chart.series.items():
        if name == chart.area:
            axes.fill_between(x, y, label=name, color="#cbd5e1", linewidth=0)
        else:
            axes.plot(x, y, label=name, linewidth=1.2, drawstyle="steps-post")
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label, xmargin=0)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.grid(axis="y")


def _draw_bars(axes: Axes, chart: Bars) -> None:
    rows = range(len(chart.labels))
    thickness = 0.8 / len(chart.series)
    for index, (name, values) in enumerate(chart.series.items()):
        offset = (index + 0.5) * thickness - 0.4
        axes.barh([row + offset for row in rows], values, thickness, label=name)
    axes.set_yticks(rows, chart.labels)
    axes.set(xlabel=chart.unit, ylim=(max(1, len(rows)) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.grid(axis="x")
