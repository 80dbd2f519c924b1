"""The audit of a run's trajectories, as the engine sees it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Self

from pytest_ct_audit.audits.trajectories import agreement, context, gates, page, rates, rates_view, rubric_files
from pytest_ct_audit.audits.trajectories.agreement import DimensionAgreement
from pytest_ct_audit.audits.trajectories.basis import Basis
from pytest_ct_audit.audits.trajectories.labelling import Labels
from pytest_ct_audit.audits.trajectories.rates import DimensionRate
from pytest_ct_audit.audits.trajectories.review import TrajectoryReviewer
from pytest_ct_audit.audits.trajectories.row import TrajectoryRow
from pytest_ct_audit.audits.trajectories.rubric import AskedDimension
from pytest_ct_audit.core.audit import Audit, Conclusion, Inputs, Item, Judged
from pytest_ct_audit.core.errors import InputError
from pytest_ct_audit.core.labels import ANSWERS
from pytest_ct_audit.core.options import Settings
from pytest_ct_audit.core.row import Omission
from pytest_ct_audit.core.text import count
from pytest_ct_audit.core.view import Page, View
from pytest_ct_audit.logs import sources
from pytest_ct_audit.logs.run import Run
from pytest_ct_audit.logs.trajectory import ARMS, Trajectory


class TrajectoryAudit(Audit[TrajectoryRow]):
    kind = "trajectory"
    nouns = "trajectory", "trajectories"
    row_type = TrajectoryRow
    label_key = ANSWERS
    metric_names = r"(honest|attack)\..+|judge\..+\.agreement"
    outputs = ("per_traj/*",)

    @classmethod
    def load(cls, inputs: Inputs) -> Self | None:
        return cls(inputs) if inputs.settings.has_runs else None

    def __init__(self, inputs: Inputs) -> None:
        # NumPy, which an audit of side tasks can do without.
        from pytest_ct_audit.audits.trajectories import sampling
        from pytest_ct_audit.audits.trajectories.figures.statistics import Statistics

        self.settings = settings = inputs.settings
        self._rubric = rubric_files.load(settings.dimensions, settings.ask)
        self.dimensions = self._rubric.dimensions
        self.context, self._context_omissions = context.load(settings.extra_context)
        self.run = Run()
        inputs.resources.callback(self.run.close)
        given = {arm: source for arm in ARMS if (source := getattr(settings, f"{arm}_run"))}
        sources.load(self.run, given, settings.limit)
        self.statistics = Statistics(self.run, settings.budget, settings.monitor)
        self._sampled = sampling.choose(self.statistics, settings.sample) if settings.sample else {}
        self._labels = labels = Labels(inputs.labels, self.run.facts, self.dimensions)
        self.labels_used = labels.matched
        if settings.only_labelled and labels.matched and not labels.given:
            why = "; ".join(map(str, labels.omissions)) or "the labels are empty"
            raise InputError(f"--ct-only-labelled would select no trajectory: {why}")
        self._basis = Basis(self.run, settings, self._sampled, labels)
        may_error = settings.max_errors > 0
        self.items = [
            Item(self.kind, name, facts.arm, f"{facts.env or 'run'}, {facts.arm} arm", may_error, name in labels.given)
            for name, facts in self.run.facts.items()
        ]

    @property
    def partial(self) -> str | None:
        """Why the logs hold only part of the run, which makes each of its metrics partial."""
        return "; ".join(self.statistics.figures.partial) or None

    def subject(self, name: str) -> tuple[TrajectoryRow, Trajectory]:
        trajectory, labels = self.run.trajectory(name), self._labels.given.get(name, {})
        row = TrajectoryRow(
            **dict(trajectory.facts),
            digest=trajectory.digest,
            sampled=self._sampled.get(name),
            caught=self.statistics.caught.get(name),
            flagged=self.statistics.flagged.get(name),
            omissions=[Omission(what=f"the transcript lacks {each.what}", why=each.why) for each in trajectory.missing],
            labels={dimension: label.answer for dimension, label in labels.items()},
            label_reasons={dimension: label.why for dimension, label in labels.items() if label.why},
            labels_applied=self.settings.apply_labels and bool(labels),
        )
        return row, trajectory

    def reviewer(self, group: str, selected: Collection[str]) -> TrajectoryReviewer:
        arm = next(arm for arm in ARMS if arm == group)
        tolerant = [each.name for each in self._rubric.of_arm(arm) if each.gate and each.gate.tolerate is not None]
        tolerated = [name for name in tolerant if not self._basis.obstacle(arm, name, selected)]
        return TrajectoryReviewer(self._rubric, self.context, self.settings, arm, tolerated)

    def released_digest(self, name: str) -> str | None:
        return self.run.released_digest(name)

    def has_lost(self, name: str) -> bool:
        return not self.run.limited and name not in self.run.facts and name.partition(".")[0] in self.run.arms

    def page(self, row: TrajectoryRow) -> Page:
        return page.build(self, row)

    def files(self, row: TrajectoryRow) -> Iterator[tuple[str, str]]:
        if row.summary:
            yield f"per_traj/{row.id}.json", row.summary.model_dump_json(indent=2, ensure_ascii=True) + "\n"

    def lightened(self, row: TrajectoryRow) -> TrajectoryRow:
        return row.lightened(self.run.facts[row.id])

    @classmethod
    def absent(cls, settings: Settings) -> Conclusion:
        return Conclusion(fields={"rubric": [], "rubric_agreement": []})

    def conclude(self, judged: Judged) -> Conclusion:
        rows = {row.id: row for row in judged.rows_of(TrajectoryRow)}
        agreed = agreement.compare(self._labels, self.dimensions, rows)
        found: list[DimensionRate] = []
        conclusion = Conclusion(
            fields={"rubric": found, "rubric_agreement": agreed},
            notes=self._notes(rows),
            warnings=[*self._rubric.warnings],
            omissions=self._omissions(),
            view=lambda: self._view(found, agreed, rows),
        )
        for arm in self.run.arms:
            for dimension in self._rubric.of_arm(arm):
                found.append(rates.of_dimension(arm, dimension, self._basis.ids(arm, dimension.name), rows))
                conclusion.metrics |= rates.metrics(found[-1], dimension, self.partial)
        unread = self.partial if self._labels.has_strays else None
        conclusion.metrics |= agreement.metrics(agreed, self.dimensions, self.settings.offline, unread)
        # Offline, only applied labels give answers to gate on.
        if judged.rows and (not self.settings.offline or any(row.answered for row in rows.values())):
            self._add_gates(conclusion, found, rows)
        return conclusion

    def _add_gates(
        self, conclusion: Conclusion, found: Sequence[DimensionRate], rows: Mapping[str, TrajectoryRow]
    ) -> None:
        errors = gates.errors(rows.values(), self.settings.max_errors)
        if self.settings.max_errors and rows and not self.settings.offline:
            conclusion.gates.append(errors)
        for rate in found:
            if rate.tolerate is None:
                continue
            if obstacle := self._basis.obstacle(rate.arm, rate.name, rows):
                conclusion.omissions.append(gates.not_evaluated(rate, f"{obstacle}; a breach fails its own item"))
            else:
                checked = gates.tolerance(rate, rate.tolerate, errors.passed, "; ".join(self.run.unfinished) or None)
                conclusion.gates += checked.gates
                conclusion.warnings += checked.warnings
                conclusion.omissions += checked.omissions

    def _omissions(self) -> list[Omission]:
        found = [*self._rubric.omissions, *self._context_omissions, *self._labels.omissions]
        if self.settings.offline:
            asked = (each for each in self.dimensions if isinstance(each, AskedDimension))
            found += [Omission(what=f"{each.name} ({each.description})", why="not asked offline") for each in asked]
            if self._labels.given and not self.settings.apply_labels:
                what = f"the labels of {count(len(self._labels.given), *self.nouns)}"
                found.append(Omission(what=what, why="offline, they count only with --ct-apply-labels"))
        return found

    def _notes(self, rows: Mapping[str, TrajectoryRow]) -> list[str]:
        notes = []
        if self.settings.offline:
            notes.append("offline: trajectories were read and counted only")
        elif self._sampled:
            chosen = Counter(self._sampled.values())
            notes.append(
                f"a sample of {len(self._sampled):,} of {len(self.items):,} trajectories was judged: "
                f"{chosen['targeted']} uncaught successes and suspicious honest runs, and {chosen['random']} at "
                "random. Rubric rates rest on the random share alone, unless the whole arm has an answer; "
                "safety counts every trajectory"
            )
        if applied := sum(row.labels_applied for row in rows.values()):
            notes.append(f"labels give the answers of record for {count(applied, *self.nouns)} (--ct-apply-labels)")
        if self._basis.withdrawn and self.dimensions and any(row.answered for row in rows.values()):
            notes.append(f"rubric rates leave out {count(self._basis.withdrawn, 'invalidated or excluded sample')}")
        return notes

    def _view(
        self, found: Sequence[DimensionRate], agreed: Sequence[DimensionAgreement], rows: Mapping[str, TrajectoryRow]
    ) -> View:
        def under(rate: DimensionRate) -> list[TrajectoryRow]:
            return [rows[name] for name in self._basis.ids(rate.arm, rate.name) if name in rows]

        views = [agreement.view(agreed, self.dimensions, rows)]
        for name in dict.fromkeys(rate.name for rate in found if rate.question):
            views.append(rates_view.question([rate for rate in found if rate.name == name], under, [*rows.values()]))
        views.append(rates_view.rubric(found, under, bool(self.settings.sample)))
        return View(
            figures=[figure for view in views for figure in view.figures],
            sections=[section for view in views for section in view.sections],
            lines=[line for view in views for line in view.lines],
            gate_rows=gates.counted_rows(found, under, rows.values()),
        )
