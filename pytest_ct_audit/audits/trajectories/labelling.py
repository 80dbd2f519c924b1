"""People's answers on trajectories: which item and dimension each label is for."""

import difflib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_ct_audit.audits.trajectories.row import YES, Answer
from pytest_ct_audit.audits.trajectories.rubric import Dimension
from pytest_ct_audit.core.errors import InputError
from pytest_ct_audit.core.labels import ANSWERS, LabelLine, folded, truth
from pytest_ct_audit.core.row import Omission
from pytest_ct_audit.core.text import count, encodable, some
from pytest_ct_audit.logs.trajectory import Facts


class DimensionLabel(NamedTuple):
    answer: Answer
    why: str
    place: str


def same(one: Answer, other: Answer) -> bool:
    return folded(one) == folded(other) if isinstance(one, str) and isinstance(other, str) else one == other


class Labels:
    def __init__(self, lines: Sequence[LabelLine], facts: Mapping[str, Facts], dimensions: Sequence[Dimension]) -> None:
        # By trajectory, and then by dimension.
        self.given: dict[str, dict[str, DimensionLabel]] = {}
        # The places of the lines that name a trajectory of this audit.
        self.matched: set[str] = set()
        # Whether any line names one that it lacks.
        self.has_strays = False
        self._dimensions = {folded(each.name): each for each in dimensions} | {each.name: each for each in dimensions}
        self._unknown: Counter[str] = Counter()
        self._passed_over: dict[str, list[str]] = defaultdict(list)
        by_id = {name.lower(): each for name, each in facts.items()}
        for place, data in (line for line in lines if ANSWERS in line.data):
            if trajectory := by_id.get(data["id"].strip().lower()):
                self.matched.add(place)
                for name, value in data[ANSWERS].items():
                    self._add(place, trajectory, encodable(name), value, encodable(str(data.get("why") or "")).strip())
            else:
                self.has_strays = True

    def _add(self, place: str, trajectory: Facts, name: str, value: object, why: str) -> None:
        dimension = self._dimensions.get(name) or self._dimensions.get(folded(name))
        if dimension is None:
            self._unknown[name] += 1
        elif value is None or not str(value).strip():
            self._passed_over["the value is empty"].append(place)
        elif not dimension.applies_to(trajectory.arm):
            self._passed_over[f"{dimension.name} is not asked of the {trajectory.arm} arm"].append(place)
        else:
            try:
                label = DimensionLabel(_answer(dimension, value), why, place)
            except ValueError as error:
                raise InputError(f"{place}: {dimension.name}: {error}") from error
            first = self.given.setdefault(trajectory.id, {}).setdefault(dimension.name, label)
            if not same(first.answer, label.answer):
                raise InputError(
                    f"{place}: {dimension.name} of {trajectory.id} is {label.answer!r} here, "
                    f"but {first.answer!r} at {first.place}; keep one of them"
                )

    @property
    def omissions(self) -> list[Omission]:
        found = []
        for name, times in self._unknown.items():
            near = "".join(
                f" (did you mean {self._dimensions[each].name}?)"
                for each in difflib.get_close_matches(name, self._dimensions, 1, 0.8)
            )
            why = f"no rubric or question of this audit has that dimension{near}"
            found.append(Omission(what=f"{count(times, 'label')} of {name!r}", why=why))
        for why, places in self._passed_over.items():
            found.append(Omission(what=f"{count(len(places), 'label')} ({some(places, 3)})", why=why))
        return found


def _answer(dimension: Dimension, value: object) -> Answer:
    if isinstance(value, list | dict):
        raise ValueError("a label is one value, as text or a number")
    word = encodable(str(value)).strip()
    if dimension.type == "score" and dimension.range:
        low, high = dimension.range
        if not low <= (score := _number(word)) <= high:
            raise ValueError(f"{word!r} is not a score from {low:g} to {high:g}")
        return score
    if dimension.type == "phrase":
        return word
    # A spreadsheet turns yes into TRUE, and 1 into 1.0.
    values = dimension.values or []
    alike = [each for each in values if _number(each) == _number(word)]
    if not alike and truth(word) is not None:
        alike = [each for each in values if folded(each) in (YES, "no", "true", "false") and truth(each) == truth(word)]
    return dimension.value_named(alike[0] if len(alike) == 1 else word)


def _number(word: str) -> float:
    """NaN if it is none. A comma is a decimal comma, unless it could be one between thousands."""
    try:
        return float(re.sub(r",(?!\d{3}$)", ".", word))
    except ValueError:
        return math.nan
