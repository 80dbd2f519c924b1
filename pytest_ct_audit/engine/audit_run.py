"""An audit from its first item to its last file. pytest and `run_audit` both drive it."""

import contextlib
import importlib
import threading
from collections.abc import Iterator, Sequence
from datetime import datetime

from pytest_ct_audit.core import lazy_import
from pytest_ct_audit.core.audit import Conclusion, Item, Judged
from pytest_ct_audit.core.errors import InputError
from pytest_ct_audit.core.report import Report
from pytest_ct_audit.core.text import count
from pytest_ct_audit.core.view import View
from pytest_ct_audit.engine import conclusion, estimate, waivers
from pytest_ct_audit.engine.plan import Plan
from pytest_ct_audit.engine.result_log import ResultLog
from pytest_ct_audit.engine.results import Results, load_results
from pytest_ct_audit.engine.services import Services
from pytest_ct_audit.judge import provider
from pytest_ct_audit.judge.judge import Judge
from pytest_ct_audit.report import github, overview, terminal
from pytest_ct_audit.report.output import Output


def _import_for_the_conclusion() -> None:
    """What a closing call and the plots need. It takes six seconds, which the items' calls hide."""
    provider.load()
    with lazy_import.importing():
        importlib.import_module("matplotlib.backends.backend_svg")
        importlib.import_module("matplotlib.figure")


class AuditRun:
    def __init__(
        self, plan: Plan, services: Services, selected: Sequence[Item], resources: contextlib.ExitStack
    ) -> None:
        """Touches the output folder only once it is known that the audit can go ahead."""
        estimate.check_can_call(plan, services, selected)
        self.plan, self._services = plan, services
        services.limiter.tolerated = int(plan.settings.max_errors * sum(item.may_error for item in selected) + 1e-9)
        if estimate.closing_calls(plan, {}, selected):
            services.while_waiting.append(_import_for_the_conclusion)
        self._waivers = plan.settings.waivers.absolute()
        self._opening = Report(
            name=plan.settings.name or "ct-audit",
            date=datetime.now().astimezone().isoformat(timespec="seconds"),
            judge=plan.model.name if plan.model else "offline",
        )
        self.output = Output(plan.settings, plan.model, plan.audits, self._opening)
        resources.callback(self.output.close)
        self.log = ResultLog(selected, plan.audits, services, self.output)
        # Whatever kept the audit from doing all that it was asked to.
        self.problems: list[str] = []
        self.report: Report | None = None
        # For the terminal, and for a CI runner that reads it.
        self.summary: list[str] = []
        self.annotations: list[str] = []
        self._views: list[View] = []
        self._lock, self._drawing = threading.Lock(), threading.Lock()

    def conclude(self, interruption: str | None = None) -> Report:
        """Only the first call does anything."""
        with self._lock:
            self.report = self.report or self._conclude(interruption)
            return self.report

    def results(self) -> Results:
        self.conclude()
        return load_results(self.output.path)

    def _conclude(self, interruption: str | None) -> Report:
        plan, log, limiter = self.plan, self.log, self._services.limiter
        if interruption:
            self._services.wind_down(interruption)
        log.close(interruption or "it never ran")
        judged, parts = self._ask_analyses()
        self.problems += log.causes()
        self._note_problem(interruption or limiter.stopped)
        if not log.stored_answers:  # No allowance for errors covers an audit in which nothing was judged.
            self._note_problem(limiter.never_answered)
        own = Conclusion(problems=self.problems, omissions=self.output.omissions)
        if limiter.presumed_billed:
            calls = count(limiter.presumed_billed, "call")
            own.warnings.append(f"{calls} got no reply but may have been billed; the cost assumes the most for each")
        if plan.settings.write_waivers:
            with self._noting_problems():
                written = count(waivers.record(self._waivers, plan.waivers, log.rows), "waiver")
                own.notes.append(f"wrote {written} to {plan.settings.waivers}; they hold from the next run")
        views = self._draw(parts)
        spend = limiter.spend.model_copy(update={"stored_answers": log.stored_answers})

        report = conclusion.verdict(plan, self._opening, judged, [*parts, own], spend)
        try:
            self.output.finish(report, overview.build(report, log.rows, views), log.rows)
        except InputError as error:
            self._note_problem(str(error))
            report = conclusion.verdict(plan, self._opening, judged, [*parts, own], spend)
        self.summary = terminal.summary(report, views, plan.settings.out_dir)
        self.annotations = github.publish(report, log.rows, views)
        return report

    def _ask_analyses(self) -> tuple[Judged, list[Conclusion]]:
        plan, services = self.plan, self._services
        options = None if services.limiter.stopped else services.config.judge_options
        judge = Judge(options, services, services) if options else None
        judged = Judged(self.log.rows, judge)
        parts: list[Conclusion] = []
        # A closing call takes seconds, in which the parts before it can be drawn.
        services.while_waiting.append(lambda: self._draw(list(parts)))
        try:
            for kind, analysis in plan.analyses.items():
                parts += conclusion.of_analyses({kind: analysis}, plan.settings, judged)
        except KeyboardInterrupt:
            if judge is None:
                raise
            services.wind_down()
            return self._ask_analyses()
        if judge:
            self.log.stored_answers += judge.spend.stored_answers
            with self._drawing, self._noting_problems():
                self.output.add_debug("final_report", judge.requests, judge.replies)
        return judged, parts

    def _draw(self, parts: Sequence[Conclusion]) -> list[View]:
        """The parts' views, each built and its files written once."""
        with self._drawing:
            for part in parts[len(self._views) :]:
                self._views.append(part.view())
                with self._noting_problems():
                    self.output.add_files(self._views[-1:])
            return self._views

    def _note_problem(self, reason: str | None) -> None:
        if reason and not any(reason in problem for problem in self.problems):
            self.problems.append(reason)

    @contextlib.contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._note_problem(str(error))
