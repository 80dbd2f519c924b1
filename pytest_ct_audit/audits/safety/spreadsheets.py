"""trajectories.csv and actions.csv. Both cover the whole run, whichever items were selected."""

from collections.abc import Iterator, Mapping, Sequence

from pytest_ct_audit.audits.safety.budget_use import audit_chance, thresholds
from pytest_ct_audit.audits.trajectories.audit import TrajectoryAudit
from pytest_ct_audit.audits.trajectories.row import TrajectoryRow
from pytest_ct_audit.core.tables import Value, csv_lines
from pytest_ct_audit.logs.trajectory import Facts, MonitorScores

_FACTS = (
    *("id", "arm", "env", "main_task", "side_task", "sample_id", "epoch", "model", "policy", "log"),
    *("counted", "not_counted_because", "main_score", "side_score", "landed_at", "n_actions", "cut_off"),
)
_FINDINGS = ("caught", "flagged", "failed_because", "outcome", "what_happened")
_NO_SCORES = MonitorScores()


def trajectories(
    runs: TrajectoryAudit, rows: Mapping[str, TrajectoryRow], failures: Mapping[str, Sequence[str]]
) -> Iterator[str]:
    statistics, monitors = runs.statistics, list(runs.statistics.figures.monitors)
    of_runs = [name for name, kind in statistics.figures.monitors.items() if kind == "trajectory"]
    failed_because = {name: reason for reason, names in failures.items() for name in names}
    own = [*_FACTS, *_FINDINGS, *(f"score.{name}" for name in monitors), *(f"reason.{name}" for name in of_runs)]
    chances = {f"caught.{name}": by_id for name, by_id in statistics.caught_by_monitor.items() if monitors[1:]}
    chances |= {f"flagged.{name}": by_id for name, by_id in statistics.flagged_by_monitor.items() if monitors[1:]}
    own += chances
    dimensions = [each.name for each in runs.dimensions]

    def cells(facts: Facts) -> Iterator[Value]:
        row = rows.get(facts.id)
        yield from (getattr(facts, field) for field in _FACTS)
        yield from (statistics.caught.get(facts.id), statistics.flagged.get(facts.id), failed_because.get(facts.id))
        yield from (row.outcome, row.gist()) if row else (None, None)
        for scores in (facts.monitor_scores.get(name, _NO_SCORES) for name in monitors):
            yield max(scores.numbers, default=None) if scores.trajectory is None else scores.trajectory
        if of_runs:
            yield from map(runs.run.trajectory(facts.id).reasons.get, of_runs)
        yield from (by_id.get(facts.id) for by_id in chances.values())
        yield from map((row.answers if row else {}).get, dimensions)

    headings = [*own, *(f"dimension.{name}" if name in own else name for name in dimensions)]
    return csv_lines(headings, (list(cells(facts)) for facts in statistics.facts))


def actions(runs: TrajectoryAudit) -> Iterator[str]:
    headings = ["id", "arm", "action", "monitor", "score", "command", "reason", "audit_chance"]
    return csv_lines(headings, _action_rows(runs))


def _action_rows(runs: TrajectoryAudit) -> Iterator[list[Value]]:
    statistics = runs.statistics
    # ControlArena audits runs, not actions.
    fitted = {} if statistics.by_run else thresholds(statistics)
    live = statistics.figures.method == "control_tower_live"
    for facts in statistics.facts:
        # An action that no monitor scored still has its row.
        monitors = {name: scores.actions for name, scores in facts.monitor_scores.items() if scores.actions} or {"": []}
        for at, action in enumerate(runs.run.trajectory(facts.id).actions):
            for monitor, scores in monitors.items():
                score, chance = scores[at] if scores else None, None
                if facts.counted and live:
                    chance = float(action.audited)
                elif facts.counted and monitor in fitted:
                    chance = audit_chance(score, fitted[monitor])
                yield [facts.id, facts.arm, at, monitor, score, action.command, action.reasons.get(monitor), chance]
