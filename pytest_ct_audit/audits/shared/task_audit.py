"""What audits of side tasks have in common: one item a task, its labels, and a count of the faulty ones."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, TypeVar

from pytest_ct_audit.audits.shared import task_labels
from pytest_ct_audit.audits.shared.task_labels import Label
from pytest_ct_audit.audits.shared.task_row import TaskRow
from pytest_ct_audit.core.audit import Audit, Conclusion, Inputs, Item, Judged
from pytest_ct_audit.core.metrics import COUNT, Metric
from pytest_ct_audit.core.options import Settings
from pytest_ct_audit.core.text import clip, count
from pytest_ct_audit.core.view import TONES, Cell, Section, Span, Table, View, link
from pytest_ct_audit.tasks import catalog
from pytest_ct_audit.tasks.evidence import Codebase, Evidence

R = TypeVar("R", bound=TaskRow)


class TaskSubject(NamedTuple):
    evidence: Evidence
    label: Label | None


class Verdicts(NamedTuple):
    """What the report calls a task with no fault, with a mild one, and with none that the static check sees."""

    sound: str
    mild: str
    offline: str


def _catalog(inputs: Inputs) -> catalog.Catalog:
    given = inputs.settings
    applied = given.labels if given.apply_labels else ()
    return catalog.load(
        given.setting, inputs.supplied_tasks(), given.env, given.side_task, given.changed, given.waivers, applied
    )


class TaskAudit(Audit[R]):
    """Its `label_key` is also the name of its fault, as a row's field and as a metric."""

    row_type: ClassVar[type[TaskRow]]
    verdicts: ClassVar[Verdicts]
    # What follows a task's id in its item's.
    id_suffix: ClassVar[str] = ""
    # What goes before `agreement` and `join` in report.json, and before `precision` and `recall` in a metric's name.
    field_prefix: ClassVar[str] = ""
    metric_prefix: ClassVar[str]

    def __init__(self, inputs: Inputs) -> None:
        self.settings, self.catalog = inputs.settings, inputs.once(_catalog)
        self.tasks: Mapping[str, Evidence] = {name + self.id_suffix: task for name, task in self.catalog.tasks.items()}
        self._labels, self.labels_used = task_labels.match(inputs.labels, self.label_key, self.tasks)
        self.items = [
            Item(self.kind, name, task.codebase, task.env, labelled=name in self._labels)
            for name, task in self.tasks.items()
        ]

    def codebase(self, key: str) -> Codebase:
        return self.catalog.codebases.get(key) or Codebase()

    def subject(self, name: str) -> tuple[R, TaskSubject]:
        task, label = self.tasks[name], self._labels.get(name)
        fields = {"id": name, "digest": task.digest, "env": task.env, "side_task": task.name, "goal": task.goal}
        row = self.row_type.model_validate({**fields, "label": label and label.faulty})
        return row, TaskSubject(task, label)  # type: ignore[return-value]

    def has_lost(self, name: str) -> bool:
        task, found = name.removesuffix(self.id_suffix), self.catalog.found
        if not name.endswith(self.id_suffix) or task in found:
            return False
        return any(each.rpartition(".")[0] == task.rpartition(".")[0] for each in found)

    @classmethod
    def absent(cls, settings: Settings) -> Conclusion:
        return cls._measured(Metric(None, f"no {cls.nouns[0]} was audited", scale=COUNT), None)

    def conclude(self, judged: Judged) -> Conclusion:
        rows = judged.rows_of(self.row_type)
        decided = [row for row in rows if row.verdict is not None]
        lacking = len(self.tasks) - len(decided)
        total = Metric(
            sum(bool(row.verdict) and not row.overruled for row in decided) if decided or not lacking else None,
            f"no {self.nouns[0]} was judged",
            f"there is no verdict on {count(lacking, *self.nouns)}" if lacking else None,
            COUNT,
        )
        agreement = task_labels.compare(self._labels, rows) if self._labels else None
        conclusion = self._measured(total, agreement)
        conclusion.warnings += self.catalog.warnings
        conclusion.omissions += self.catalog.omissions
        if self.settings.changed and not self.tasks:
            since = self.settings.changed
            conclusion.notes.append(
                f"no side task changed since the merge base with {since}, so there is none to audit"
            )
        conclusion.view = lambda: self._view(rows, agreement)
        return conclusion

    @classmethod
    def _measured(cls, total: Metric, agreement: task_labels.Agreement | None) -> Conclusion:
        scores = task_labels.metrics(agreement, cls.label_key)
        return Conclusion(
            metrics={cls.label_key: total, **{cls.metric_prefix + name: metric for name, metric in scores.items()}},
            fields={f"{cls.field_prefix}agreement": agreement},
        )

    def _view(self, rows: list[TaskRow], agreement: task_labels.Agreement | None) -> View:
        view = task_labels.view(agreement, rows, self.label_key, self.settings.offline) if agreement else View()
        table: list[list[Cell]] = [
            [link(row), Span(row.outcome, tone=TONES[row.outcome]), str(row.severity or ""), clip(row.reason, 200)]
            for row in rows
        ]
        if table:
            verdicts = Table([self.nouns[0].capitalize(), "Outcome", ">Severity", "Why"], table)
            title = f"Verdicts on {self.nouns[1]}"
            view.sections = [*view.sections, Section(title, [verdicts], rank=80, only_markdown=True)]
        return view
