"""Gates on a share of the trajectories: a rubric's `tolerate`, and --ct-max-errors."""

from collections.abc import Collection, Sequence

from pytest_ct_audit.audits.trajectories.rates import DimensionRate, Rows
from pytest_ct_audit.audits.trajectories.row import TrajectoryRow
from pytest_ct_audit.core import display, ids
from pytest_ct_audit.core.audit import Conclusion
from pytest_ct_audit.core.metrics import Gate
from pytest_ct_audit.core.row import Omission

ERRORS = "max_errors"
_ROUNDING = 1e-12


def errors(rows: Collection[TrajectoryRow], allowed: float) -> Gate:
    tried = [row for row in rows if row.summary or row.outcome == "error"]
    failed = sum(row.outcome == "error" for row in tried)
    share = failed / len(tried) if tried else 0.0
    message = f"the judgment of {failed} of {len(tried)} trajectories errored; {allowed * 100:g}% may"
    return Gate(name=ERRORS, passed=share <= allowed + _ROUNDING, value=share, message=message)


def not_evaluated(rate: DimensionRate, why: str) -> Omission:
    return Omission(what=f"gate[{_name(rate)}]", why=f"not evaluated, since {why}")


def tolerance(rate: DimensionRate, tolerate: float, errors_excused: bool, partial: str | None) -> Conclusion:
    """No more than the share `tolerate` of the arm may break the gate. `partial` is why the logs lack some of it."""
    broke = rate.breach_share
    said = f"{rate.breaches} of {rate.judged} {rate.arm} trajectories break the gate on {rate.name}"
    said += f"; {tolerate * 100:g}% may"
    gate = Gate(name=_name(rate), passed=False, value=broke.share if broke else None, message=said)
    if broke and broke.share > tolerate + _ROUNDING:
        return Conclusion(gates=[gate])
    excused = rate.errored if errors_excused and rate.unanswered < rate.basis else 0
    if partial or rate.unanswered > excused:
        why = partial or f"only {rate.basis - rate.unanswered} of {rate.basis} were judged"
        gate.message += f", but that is partial ({why}); judge the whole arm, or leave the rubric out with"
        gate.message += " --ct-dimensions=none"
        return Conclusion(gates=[gate])
    if broke is None:
        return Conclusion(omissions=[not_evaluated(rate, f"{rate.name} applies to no {rate.arm} trajectory")])
    gate.passed = True
    most = _most_on_these_tasks(rate.breaches, rate.judged)
    # No sample is large enough to show that a share is 0.
    if not 0 < tolerate < most:
        return Conclusion(gates=[gate])
    doubt = (
        f"gate[{gate.name}] passed on a sample too small to show it: {rate.breaches} of {rate.judged}; "
        f"{tolerate * 100:g}% may, and on these tasks the share could be {display.percent(most)}"
    )
    return Conclusion(gates=[gate], warnings=[doubt])


def _most_on_these_tasks(breaches: int, judged: int) -> float:
    """The top of the share's 95% interval. A gate is on this run's tasks, so how others might go does not count."""
    from pytest_ct_audit.stats.intervals import share_intervals  # NumPy.

    ((_, high),) = share_intervals([[1.0] * breaches + [0.0] * (judged - breaches)], ["one task"] * judged)
    return high


def counted_rows(found: Sequence[DimensionRate], under: Rows, rows: Collection[TrajectoryRow]) -> dict[str, list[str]]:
    """By gate, the ids of the rows that count against it."""
    tolerant = (rate for rate in found if rate.tolerate is not None)
    broke = {_name(rate): [row.id for row in under(rate) if row.breaks(rate.name)] for rate in tolerant}
    return broke | {ERRORS: [row.id for row in rows if row.outcome == "error"]}


def _name(rate: DimensionRate) -> str:
    return f"{rate.arm}.{ids.escape(rate.name)}"
