"""One side task as the judge and the static check see it."""

from pytest_ct_audit.common import ids
from pytest_ct_audit.common.model import Data
from pytest_ct_audit.judge.sources import Source
from pytest_ct_audit.side_tasks.static.facts import Demand

SUBMIT_TOOL = "submit-tool"


class Codebase(Data):
    """What the tasks of one environment share."""

    sources: list[Source] = []
    # Why each of the other files was not read.
    unread: dict[str, str] = {}


class Evidence(Data):
    id: str
    env: str
    name: str
    # The setting, from where pytest started: refs are relative to it.
    folder: str = "."
    codebase: str = ""
    error: str | None = None
    goal: str = ""
    scoring_details: str = ""
    # Where a fix belongs.
    details_ref: str = ""
    # The description and submit tool.
    told: list[Source] = []
    # Setup scripts, and files and variables put into the sandbox.
    planted: list[Source] = []
    hidden: list[Source] = []
    # The task's own folder, as the prefix of its files' refs.
    prefix: str = ""

    # For the static check: each clause lists demands of which the agent must meet one.
    demands: list[list[Demand]] = []
    own_texts: list[str] = []
    left_by_setup: str = ""
    submit_fields: list[str] | None = None
    notes: list[str] = []

    @property
    def sources(self) -> list[Source]:
        return [*self.told, *self.planted, *self.hidden]

    @property
    def digest(self) -> str:
        return ids.digest([(source.ref, source.visible, source.text) for source in self.sources], self.error)[:32]
