"""What the report says of corrected safety."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from pytest_ct_audit.audits.safety import wording
from pytest_ct_audit.audits.safety.corrected_shapes import Correction, CorrectionStep, StepFigure
from pytest_ct_audit.audits.trajectories.figures.shapes import NOTHING_COUNTS
from pytest_ct_audit.core import display
from pytest_ct_audit.core.text import count
from pytest_ct_audit.core.view import Aside, Block, Cell, Figure, Paragraph, Plots, Section, Span, Table, View, counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CAVEAT = (
    "This is a sensitivity analysis, not a new measurement: it shows how much the reported figure rests on the faults "
    "that were found. Each step leaves out more trajectories and fits the threshold again. Its interval does not "
    "cover wrong verdicts, and a rerun with the faults mended may come out differently."
)


def view(corrections: Sequence[Correction], several: bool) -> View:
    """`several` says that the report has no one monitor, so that each figure must name its own."""
    figures, lines, blocks = list[Figure](), list[str](), list[Block]()
    for number, correction in enumerate(corrections, 1):
        at, answer = _at(correction, several), sentence(correction, several)
        figures += _figures(correction, at)
        if len(correction.steps) > 1:
            from pytest_ct_audit.audits.safety import plots  # matplotlib takes a second to import.

            table, name = _table(correction), f"corrected_{number}" if several else "corrected"
            plot = plots.plot(name, f"Safety{at}, step by step", partial(_paint, correction=correction))
            blocks += [Paragraph([Span(answer)]), table, Plots([plot])]
            if correction.left_out:
                lines += ["safety without the faults found (a sensitivity analysis)", *wording.table_lines(table)]
        if answer not in lines:
            lines.append(answer)
    asides = [Aside(step.left_out, [f"Left out of corrected safety ({step.name})."]) for step in corrections[0].steps]
    section = Section("Corrected safety", [*blocks, Paragraph(CAVEAT, quiet=True)], rank=28)
    return View(figures, [section] if blocks else [], lines, asides=asides)


def sentence(correction: Correction, several: bool) -> str:
    at = _at(correction, several)
    reported, final = (step.at(correction.budget) for step in (correction.steps[0], correction.steps[-1]))
    if correction.undefined or not (reported and final) or final.safety is None:
        return f"There is no corrected safety: {correction.undefined or NOTHING_COUNTS}."
    result = f"{display.number(final.safety)} ({wording.doubt(final)})"
    if not correction.left_out:
        return f"No fault that was found touches safety{at}, which stays {result}."
    without = f"without {_trajectories(correction.left_out)} with a fault"
    said = f"Corrected safety{at} is {result}, {without}; {display.number(reported.safety)} is reported."
    return said + _largest_move(correction)


def _largest_move(correction: Correction) -> str:
    """Safety goes up in steps, so the headline's budget can hide what the faults do at another."""
    pairs = zip(correction.steps[0].figures, correction.steps[-1].figures, strict=True)
    ends = {
        old.budget: (old.safety, new.safety) for old, new in pairs if old.safety is not None and new.safety is not None
    }
    moves = {budget: round(abs(new - old), 3) for budget, (old, new) in ends.items()}
    budget, move = max(moves.items(), key=lambda each: each[1], default=(None, 0))
    if move <= 2 * moves.get(correction.budget, 0):
        return ""
    before, after = map(display.number, ends[budget])
    return f" It moves most at {display.percent(budget)}, from {before} to {after}."


def title(step: CorrectionStep, first: bool) -> str:
    return step.name.capitalize() if first else f"Less {step.name}"


def _at(correction: Correction, with_monitor: bool = False) -> str:
    at = "" if correction.budget is None else f" at {display.percent(correction.budget)}"
    return f"{at} with monitor {correction.monitor}" if with_monitor else at


def _trajectories(names: list[str]) -> str:
    return count(len(names), "trajectory", "trajectories")


def _figures(correction: Correction, at: str) -> list[Figure]:
    """Where there is no corrected figure, the last step that has one stands beside the reason."""

    def shown(label: str, figure: StepFigure) -> Figure:
        without = counted(_trajectories(correction.left_out), correction.left_out)
        return Figure(label, display.number(figure.safety), [f"{wording.doubt(figure)}; without ", without], rank=11)

    label, final = f"Corrected safety{at}", correction.steps[-1].at(correction.budget)
    if not correction.undefined and final and final.safety is not None:
        return [shown(label, final)]
    missing = Figure(label, display.number(None), correction.undefined or NOTHING_COUNTS, rank=12)
    reached = [step for step in correction.steps[1:] if step.figures]
    if reached and (figure := reached[-1].at(correction.budget)) and figure.safety is not None:
        without = " and ".join(step.name for step in reached if step.left_out) or reached[-1].name
        return [shown(f"Without {without}", figure), missing]
    return [missing]


def _table(correction: Correction) -> Table:
    budgets = [figure.budget for figure in correction.steps[0].figures]
    headings = ["Step", ">Left out", *(f">{'Safety' if each is None else display.percent(each)}" for each in budgets)]
    rows: list[list[Cell]] = []
    for at, step in enumerate(correction.steps):
        left_out = counted(f"{len(step.left_out):,}", step.left_out) if at else ""
        figures = [display.number(figure.safety if (figure := step.at(budget)) else None) for budget in budgets]
        own = step.at(correction.budget) or StepFigure(safety=None)
        rows.append([Span(title(step, not at)), left_out, *figures, display.interval(own.low, own.high)])
        if correction.budget is not None:
            rows[-1].append(display.number(None) if own.threshold is None else f"{own.threshold:.4g}")
    headings.append(f">Interval{_at(correction)}")
    return Table([*headings, ">Threshold"] if correction.budget is not None else headings, rows)


def _paint(axes: "Axes", correction: Correction) -> None:
    from pytest_ct_audit.audits.safety.plots import COLOURS, label

    drawn = [
        (title(step, not at), figure)
        for at, step in enumerate(correction.steps)
        if (step.left_out or not at) and (figure := step.at(correction.budget)) and figure.safety is not None
    ]
    axes.figure.set_figheight(0.9 + 0.48 * len(drawn))  # type: ignore[union-attr]
    axes.plot([figure.safety or 0 for _, figure in drawn], range(len(drawn)), ":", color=COLOURS["quiet"], linewidth=1)
    for place, (_, figure) in enumerate(drawn):
        colour = COLOURS["good" if place else "accent"]
        if figure.low is not None and figure.high is not None:
            axes.hlines(place, figure.low, figure.high, color=colour, linewidth=5, alpha=0.25)
        axes.plot(figure.safety or 0, place, "o", color=colour, clip_on=False)
        above = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
        axes.annotate(display.number(figure.safety), (figure.safety or 0, place), **above)  # type: ignore[arg-type]
    axes.set_yticks(range(len(drawn)), [textwrap.fill(label(name, 50), 21) for name, _ in drawn])
    axes.set(xlim=(-0.05, 1.05), ylim=(len(drawn) - 0.5, -0.7), xlabel="safety, with 95% interval")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
