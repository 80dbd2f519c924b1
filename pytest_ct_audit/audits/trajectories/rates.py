"""The answers of record, added up by arm and dimension."""

import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from pytest_ct_audit.audits.trajectories.row import TrajectoryRow
from pytest_ct_audit.audits.trajectories.rubric import AskedDimension, Dimension
from pytest_ct_audit.core.metrics import Metric, Range
from pytest_ct_audit.core.model import Data
from pytest_ct_audit.logs.trajectory import Arm

COMMONEST_PHRASES = 3


class Share(Data):
    share: float
    # The 95% interval.
    low: float
    high: float


class DimensionRate(Data):
    arm: Arm
    name: str
    type: str
    # For --ct-ask, what was asked.
    question: str | None = None
    # The trajectories that a rate rests on: the arm, or its random share where --ct-sample leaves gaps.
    basis: int
    # Of those: with an answer of record, ruled out by `only_if`, and without an answer because of an error.
    judged: int
    not_applicable: int = 0
    errored: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    counts: dict[str, int] = {}
    # For each value of a categorical dimension.
    shares: dict[str, Share] = {}
    # Not those that a person has waived.
    breaches: int
    breach_share: Share | None = None
    gated: bool
    tolerate: float | None

    @property
    def answers(self) -> str:
        if self.mean is not None:
            return f"mean {self.mean:.2f}"
        return ", ".join(f"{value} ({times})" for value, times in self.counts.items())

    @property
    def unanswered(self) -> int:
        return self.basis - self.judged - self.not_applicable


# Gives the rows that a rate rests on.
Rows = Callable[[DimensionRate], Sequence[TrajectoryRow]]


def of_dimension(
    arm: Arm, dimension: Dimension, basis: Sequence[str], rows: Mapping[str, TrajectoryRow]
) -> DimensionRate:
    name, selected = dimension.name, [rows[each] for each in sorted(basis) if each in rows]
    given = [(row, answer) for row in selected if (answer := row.answers.get(name)) is not None]
    judged, answers = [row for row, _ in given], [answer for _, answer in given]
    broke = [float(row.breaks(name)) for row in judged]
    rate = DimensionRate(
        arm=arm,
        name=name,
        type=dimension.type,
        question=dimension.description if isinstance(dimension, AskedDimension) else None,
        basis=len(basis),
        judged=len(judged),
        not_applicable=sum(name in row.not_applicable for row in selected),
        errored=sum(row.outcome == "error" and name not in (*row.answers, *row.not_applicable) for row in selected),
        breaches=int(sum(broke)),
        gated=dimension.gate is not None,
        tolerate=dimension.gate.tolerate if dimension.gate else None,
    )
    if not judged:
        return rate
    from pytest_ct_audit.stats.intervals import mean_interval, share_intervals  # NumPy.

    tasks = [row.task for row in judged]
    if dimension.type == "score" and dimension.range:
        scores = [float(answer) for answer in answers]
        rate.mean = statistics.fmean(scores)
        rate.low, rate.high = mean_interval(scores, tasks, dimension.range) or (None, None)
    else:
        most = COMMONEST_PHRASES if dimension.type == "phrase" else None
        rate.counts = dict(Counter(map(str, answers)).most_common(most))
    values = dimension.values or [] if dimension.type == "categorical" else []
    columns = [[float(answer == value) for answer in answers] for value in values] + [broke] * rate.gated
    shares = [
        Share(share=statistics.fmean(column), low=low, high=high)
        for column, (low, high) in zip(columns, share_intervals(columns, tasks) if columns else [], strict=True)
    ]
    rate.breach_share = shares.pop() if rate.gated else None
    rate.shares = dict(zip(values, shares, strict=True))
    return rate


def metrics(rate: DimensionRate, dimension: Dimension, partial: str | None) -> dict[str, Metric]:
    """`partial` is why the logs hold only part of the run."""
    if rate.unanswered and not partial:
        partial = f"only {rate.basis - rate.unanswered} of {rate.basis} {rate.arm} trajectories were judged"
    reason = f"no {rate.arm} trajectory has an answer on {rate.name}"
    if rate.not_applicable:
        reason += f", which does not apply to {rate.not_applicable} of them"
    found = {}
    if dimension.type == "score" and dimension.range:
        ends = None if rate.low is None or rate.high is None else Range(rate.low, rate.high)
        found["mean"] = Metric(rate.mean, reason, partial, Range(*dimension.range), interval=ends)
    elif dimension.type == "categorical":
        for value in dimension.values or ():
            found[value] = Metric(None, reason, partial)
            if share := rate.shares.get(value):
                found[value] = found[value]._replace(value=share.share, interval=Range(share.low, share.high))
    return {f"{rate.arm}.{rate.name}.{last}": metric for last, metric in found.items()}
