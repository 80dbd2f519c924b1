"""What the engine asks of an audit. docs/architecture.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

from pytest_ct_audit import SideTask
from pytest_ct_audit.core.labels import LabelLine
from pytest_ct_audit.core.metrics import Gate, Metric
from pytest_ct_audit.core.options import Settings
from pytest_ct_audit.core.row import Omission, Row, Waiver
from pytest_ct_audit.core.usage import Usage
from pytest_ct_audit.core.view import Page, View

R = TypeVar("R", bound=Row)
T = TypeVar("T")


class Item(NamedTuple):
    kind: str
    id: str
    # Items of one group have one reviewer, and share the prefix of their prompts: an environment, or an arm.
    group: str
    # The line of a dry run's table on which it is counted.
    title: str
    # Whether an error in judging it is left to a gate of its audit, and does not fail it.
    may_error: bool = False
    labelled: bool = False


@dataclass(frozen=True)
class Inputs:
    """What analyses load from."""

    settings: Settings
    supplied_tasks: Callable[[], Sequence[SideTask]]
    labels: Sequence[LabelLine]
    # Closed when the audit ends.
    resources: ExitStack
    _loaded: dict[object, Any] = field(default_factory=dict)

    def once(self, load: Callable[["Inputs"], T]) -> T:
        """What `load` gives, shared by all who ask. `once(Other.load)` is how one analysis finds another."""
        if load not in self._loaded:
            self._loaded[load] = load(self)
        result: T = self._loaded[load]
        return result

    def loaded(self, kind: type[T]) -> list[T]:
        """The analyses of that kind that stand earlier in the list, and run."""
        return [each for each in self._loaded.values() if isinstance(each, kind)]


@dataclass(frozen=True)
class Judged:
    """What an analysis concludes from."""

    # A row for each selected item. Empty when the engine only wants the metrics' names.
    rows: Mapping[str, Row]
    # A judge.Judge, for a question on the whole audit; None when no call may be made.
    judge: Any = None
    # From the analyses before it in the list; for a view, from all before the first that asks the judge.
    fields: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)

    def rows_of(self, row_type: type[R]) -> list[R]:
        return [row for row in self.rows.values() if isinstance(row, row_type)]


@dataclass
class Conclusion:
    metrics: dict[str, Metric] = field(default_factory=dict)
    gates: list[Gate] = field(default_factory=list)
    # Its part of report.json.
    fields: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    # Why the audit covers less than there is. A problem also fails it.
    incomplete: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # Called only when the reports are written, so drawing and formatting belong here.
    view: Callable[[], View] = View


class Analysis(ABC):
    """A part of the report. It reads its inputs before anything is paid for, and concludes from the rows."""

    # Matches the names of its metrics. An ini file's gates on them apply only where it runs.
    metric_names: ClassVar[str] = ""
    # Globs for the files that it may write, which a later audit into the same folder may therefore remove.
    outputs: ClassVar[Sequence[str]] = ()

    @classmethod
    @abstractmethod
    def load(cls, inputs: Inputs) -> Self | None:
        """None if the settings do not ask for it. Raises InputError for bad input."""

    @classmethod
    def absent(cls, settings: Settings) -> Conclusion:
        """The fields and undefined metrics that every report has, even where it did not run."""
        return Conclusion()

    @abstractmethod
    def conclude(self, judged: Judged) -> Conclusion: ...

    def guess_calls(self, judged: Judged, unjudged: Sequence[Item], prompt_tokens: int) -> list[Usage]:
        """For a dry run: the calls that `conclude` would make once `unjudged` have their rows."""
        return []


class Reviewer(Protocol):
    """Judges the items of one group. It is pickled to each worker, and then used by many threads."""

    def review(self, row: Any, subject: Any, judge: Any, waivers: Sequence[Waiver]) -> None:
        """Fills in `row`, or raises JudgeError. `judge` is a judge.Judge, or None offline.

        The engine works out the outcome from the row's findings, its `skip_reason` and the item's `waivers`.
        """


class Audit(Analysis, Generic[R]):
    """An analysis with items of its own: each is a pytest item, a row of results.jsonl and a page."""

    # Its items are `ct_audit::test_<kind>[<id>]`.
    kind: ClassVar[str]
    nouns: ClassVar[tuple[str, str]]
    row_type: ClassVar[type[Row]]
    # The key that marks a line of --ct-labels as meant for it.
    label_key: ClassVar[str]

    items: Sequence[Item]
    # The places of the label lines that matched an item. The engine names the rest.
    labels_used: Collection[str] = ()

    @abstractmethod
    def subject(self, name: str) -> tuple[R, object]:
        """The item's row as it stands before any review, and what its reviewer reads."""

    @abstractmethod
    def reviewer(self, group: str, selected: Collection[str]) -> Reviewer: ...

    @abstractmethod
    def has_lost(self, name: str) -> bool:
        """Whether there is no item with this id, although the audit would have found it."""

    def released_digest(self, name: str) -> str | None:
        """The digest that release 7fac677 gave the item, which older waivers hold."""
        return None

    @abstractmethod
    def page(self, row: R) -> Page: ...

    def files(self, row: R) -> Iterable[tuple[str, str]]:
        """Further files for the row, by name."""
        return ()

    def lightened(self, row: R) -> R:
        """What conclusions need of a row that is on disk: the controller may hold 10,000."""
        return row
