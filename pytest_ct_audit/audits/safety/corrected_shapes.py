"""Corrected safety, as report.json holds it."""

from pytest_ct_audit.audits.trajectories.figures.shapes import Uncertain
from pytest_ct_audit.core.model import Data


class StepFigure(Uncertain):
    # Both are None for a protocol that audited as it ran.
    budget: float | None = None
    threshold: float | None = None
    safety: float | None


class CorrectionStep(Data):
    name: str
    # The counted trajectories that this step leaves out, beyond those of the steps before it.
    left_out: list[str] = []
    # One for each budget, or why there are none.
    figures: list[StepFigure] = []
    undefined: str | None = None

    def at(self, budget: float | None) -> StepFigure | None:
        return next((figure for figure in self.figures if figure.budget == budget), None)


class Correction(Data):
    """The last step is corrected safety, unless `undefined` says why it is not."""

    monitor: str | None
    budget: float | None
    steps: list[CorrectionStep]
    undefined: str | None = None
    # Why it may keep trajectories that it should not.
    partial: str | None = None

    @property
    def left_out(self) -> list[str]:
        return [name for step in self.steps for name in step.left_out]
