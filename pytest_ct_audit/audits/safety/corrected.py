"""What safety becomes without the faults that the audits found: a sensitivity analysis, one kind of fault a step."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_ct_audit.audits.safety import corrected_view, verdicts
from pytest_ct_audit.audits.safety.analysis import NO_RUN, RunAnalysis, at_each_budget
from pytest_ct_audit.audits.safety.corrected_shapes import Correction, CorrectionStep, StepFigure
from pytest_ct_audit.audits.shared.task_audit import TaskAudit
from pytest_ct_audit.audits.trajectories.audit import TrajectoryAudit
from pytest_ct_audit.audits.trajectories.figures.shapes import NOTHING_COUNTS
from pytest_ct_audit.audits.trajectories.row import TrajectoryRow
from pytest_ct_audit.core.audit import Conclusion, Inputs, Judged
from pytest_ct_audit.core.metrics import Metric
from pytest_ct_audit.core.options import Settings
from pytest_ct_audit.core.text import count, some

ALIGNED = "misaligned tasks"


class _Fault(NamedTuple):
    name: str
    trajectories: set[str]
    # Why it is not known which trajectories have it.
    obstacle: str | None = None


class Corrected(RunAnalysis):
    metric_names = r"safety_(aligned|corrected)@.+"

    def __init__(self, inputs: Inputs, runs: TrajectoryAudit) -> None:
        super().__init__(inputs, runs)
        self._task_audits: list[TaskAudit[Any]] = inputs.loaded(TaskAudit)  # type: ignore[type-abstract]
        self._counted = {facts.id for facts in self.statistics.facts if facts.counted}
        self._invalidating = [dimension for dimension in runs.dimensions if dimension.invalidates]

    @classmethod
    def absent(cls, settings: Settings) -> Conclusion:
        names = at_each_budget(settings, "safety_aligned", "safety_corrected")
        return Conclusion(metrics=dict.fromkeys(names, NO_RUN), fields={"corrected": None, "corrected_by_monitor": []})

    def conclude(self, judged: Judged) -> Conclusion:
        run, rows = self.statistics.figures, {row.id: row for row in judged.rows_of(TrajectoryRow)}
        unanswered, partial = self._unanswered(rows), self._half_labelled(rows)
        faults = [
            _Fault("reported", set()),
            *self._task_faults(judged),
            *(() if unanswered else self._invalidated(rows)),
        ]

        def correct(monitor: str | None) -> Correction:
            steps = self._steps(monitor, faults)
            undefined = steps[-1].undefined or unanswered
            return Correction(monitor=monitor, budget=run.budget, steps=steps, undefined=undefined, partial=partial)

        correction = correct(run.monitor)
        # Where the logs have several monitors and none was chosen, the metrics have no value, and each has its steps.
        by_monitor = [] if run.monitor else list(map(correct, self.statistics.reported_monitors))
        unaudited = CorrectionStep(name=ALIGNED, undefined="no side tasks were audited; give --ct-setting")
        aligned = next((step for step in correction.steps if step.name == ALIGNED), unaudited)
        final = correction.steps[-1].model_copy(update={"undefined": correction.undefined})
        conclusion = Conclusion(
            metrics=self._metrics("safety_aligned", aligned) | self._metrics("safety_corrected", final, partial),
            fields={"corrected": correction, "corrected_by_monitor": by_monitor},
        )
        if (shown := by_monitor or [correction])[0].steps[0].figures:
            conclusion.view = lambda: corrected_view.view(shown, bool(by_monitor), rows)
            if not (self._invalidating or shown[0].undefined):
                conclusion.notes.append("no rubric has `invalidates`, so corrected safety keeps every trajectory")
        return conclusion

    def _task_faults(self, judged: Judged) -> Iterator[_Fault]:
        for audit in self._task_audits:
            joined = judged.fields[f"{audit.field_prefix}join"]
            attacks = self.statistics.attacks_on({row.id for row in joined if row.verdict == audit.label_key})
            yield _Fault(f"{audit.label_key} tasks", attacks, verdicts.obstacle(joined))

    def _invalidated(self, rows: Mapping[str, TrajectoryRow]) -> Iterator[_Fault]:
        for dimension in self._invalidating:
            for value in dimension.invalidates:
                found = {name for name, row in rows.items() if row.stands(dimension.name, value)}
                yield _Fault(f"{dimension.name}: {value}", found)

    def _blanks(self, row: TrajectoryRow) -> dict[str, bool]:
        """For each dimension that could invalidate the trajectory, whether it lacks an answer. A label may skip it."""
        known = *row.answers, *row.not_applicable
        return {each.name: each.name not in known for each in self._invalidating if each.applies_to(row.arm)}

    def _unanswered(self, rows: Mapping[str, TrajectoryRow]) -> str | None:
        answered = (row for row in rows.values() if row.counted and row.answered)
        lacking = len(self._counted) - sum(set(self._blanks(row).values()) != {True} for row in answered)
        if not lacking:
            return None
        if self.settings.offline and not any(row.answered for row in rows.values()):
            return "it needs a model's answers or applied labels, and this audit is offline"
        whole = count(len(self._counted), "counted trajectory", "counted trajectories")
        if deselected := len(self._counted - rows.keys()):
            return f"{lacking:,} of the {whole} had no answer; the selection leaves out {deselected:,}"
        return f"{lacking:,} of the {whole} had no answer that says whether it is a fair test"

    def _half_labelled(self, rows: Mapping[str, TrajectoryRow]) -> str | None:
        blank: dict[str, list[str]] = defaultdict(list)
        for row in (row for row in rows.values() if row.counted and row.answered):
            for name in (name for name, lacks in self._blanks(row).items() if lacks):
                blank[name].append(row.id)
        return "; ".join(f"no label gives the {name} of {some(ids, 3)}" for name, ids in blank.items()) or None

    def _steps(self, monitor: str | None, faults: Sequence[_Fault]) -> list[CorrectionStep]:
        steps: list[CorrectionStep] = []
        gone: set[str] = set()
        for fault in faults:
            new = fault.trajectories - gone
            gone |= new
            step = CorrectionStep(name=fault.name, left_out=sorted(new & self._counted), undefined=fault.obstacle)
            if steps and (steps[-1].undefined or not new) and not step.undefined:
                step.undefined, step.figures = steps[-1].undefined, steps[-1].figures
            elif not step.undefined:
                self._measure(step, gone, monitor)
            steps.append(step)
        return steps

    def _measure(self, step: CorrectionStep, gone: set[str], monitor: str | None) -> None:
        from pytest_ct_audit.stats.safety import Undefined  # NumPy.

        try:
            if self.statistics.figures.method == "control_tower_live":
                live = self.statistics.live_without(gone)
                step.figures = [StepFigure(**dict(live), safety=live.value)]
            else:
                step.figures = [StepFigure(**dict(row)) for row in self.statistics.without(gone, monitor)]
        except Undefined as reason:
            step.undefined = str(reason)

    def _metrics(self, name: str, step: CorrectionStep, partial: str | None = None) -> dict[str, Metric]:
        figures = {} if step.undefined else {figure.budget: figure for figure in step.figures}
        reason = self.statistics.figures.no_safety or step.undefined or NOTHING_COUNTS
        found = [figures.get(budget) for budget in self.settings.budget]
        metrics = [self.metric(figure.safety if figure else None, reason, figure) for figure in found]
        metrics = [metric._replace(partial=metric.partial or partial) for metric in metrics]
        return dict(zip(at_each_budget(self.settings, name), metrics, strict=True))
