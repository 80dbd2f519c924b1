"""Fills a Run from the logs of its arms."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pytest_ct_audit.core import ids
from pytest_ct_audit.core.errors import InputError
from pytest_ct_audit.core.row import Omission
from pytest_ct_audit.core.text import count
from pytest_ct_audit.logs import pooling, provenance
from pytest_ct_audit.logs.copies import Copy
from pytest_ct_audit.logs.run import Account, ArmInfo, RecordedTask, Run, Stored
from pytest_ct_audit.logs.sample import Sample
from pytest_ct_audit.logs.scan import LogScan, Visitor, place_of
from pytest_ct_audit.logs.spool import Slot
from pytest_ct_audit.logs.trajectory import Arm, Method, TaskVersion, Trajectory

_OTHER: dict[Arm, Arm] = {"honest": "attack", "attack": "honest"}


def fill(run: Run, sources: Mapping[Arm, tuple[str, Path]], limit: int | None) -> None:
    """Each source is its name for the user, and its path."""
    slots: dict[Copy, Slot] = {}
    tasks: dict[Copy, list[TaskVersion]] = {}
    # One object for each version, however many samples record it.
    versions: dict[str, TaskVersion] = {}

    def keep(copy: Copy, trajectory: Trajectory, _: Sample) -> None:
        slots[copy] = run.spool.put(trajectory)
        tasks[copy] = [versions.setdefault(task.model_dump_json(), task) for task in trajectory.tasks]

    scans = {arm: _scan(arm, name, path, limit, keep) for arm, (name, path) in sources.items()}
    for name, copy in _named(scans):
        copy.facts.id = name
        run.facts[name] = copy.facts.compact()
        run.stored[name] = Stored(slots[copy], copy.file.path, copy.position)
    for arm, scan in scans.items():
        run.arms[arm] = _describe(scan)
        run.limited |= any(file.unread for file in scan.files)
        run.unfinished += [reason for reason in scan.unfinished if reason not in run.unfinished]
        run.omissions += [omission for omission in scan.omissions if omission not in run.omissions]
        run.omissions += _other_arm(arm, scan, scans.get(_OTHER[arm]))
        for copy in scan.kept:
            _record(run, copy.facts.env or "", tasks[copy])
    run.method = _method([copy for scan in scans.values() for copy in scan.kept])
    run.notes += pooling.warnings({arm: list(scan.kept) for arm, scan in scans.items()})


def _scan(arm: Arm, name: str, path: Path, limit: int | None, keep: Visitor) -> LogScan:
    scan, flag, other = LogScan(path, name, arm, limit, keep), f"--ct-{arm}-run={name}", _OTHER[arm]
    if not scan.kept and any(file.other_arm for file in scan.files):
        raise InputError(
            f"{flag} holds only {other} trajectories; are the two runs swapped? Pass it as --ct-{other}-run"
        )
    if not scan.kept:
        raise InputError(f"{flag} is empty: it holds no samples")
    return scan


def _named(scans: Mapping[Arm, LogScan]) -> list[tuple[str, Copy]]:
    """Every trajectory with an id of its own, in the order of the report."""
    kept, wanted, origins = [], [], []
    for arm, scan in scans.items():
        for copy in scan.kept:
            sample_id, epoch = copy.facts.sample_id, copy.facts.epoch
            kept.append(copy)
            wanted.append(ids.escape(copy.viewer_id) if copy.viewer_id else ids.join(arm, str(sample_id), str(epoch)))
            origins.append((arm, copy.file.path.relative_to(scan.path).as_posix(), sample_id, epoch))
    return sorted(zip(ids.distinct(wanted, origins), kept, strict=True), key=_order)


def _order(entry: tuple[str, Copy]) -> tuple[object, ...]:
    name, copy = entry
    return copy.facts.arm != "honest", str(copy.facts.sample_id).rjust(12), copy.facts.epoch, name


def _describe(scan: LogScan) -> ArmInfo:
    facts = [copy.facts for copy in scan.kept]
    fates: Counter[str] = Counter(each.not_counted_because or "counted" for each in facts)
    fates.update(duplicate=scan.duplicates, unread=sum(file.unread for file in scan.files))
    info = ArmInfo(
        source=scan.name,
        layouts=list(dict.fromkeys(copy.layout.NAME for copy in scan.kept)),
        trajectories=len(facts),
        account=Account(found=fates.total(), **fates),
        models=_distinct(each.model for each in facts),
        policies=_distinct(each.policy for each in facts),
        monitors=_distinct(name for each in facts for name in each.monitor_scores),
    )
    for file in dict.fromkeys(copy.file for copy in scan.kept):
        provenance.record(info.setup, file.header.spec)
    info.setup["monitors"] = info.monitors
    return info


def _distinct(names: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, names)))


def _other_arm(arm: Arm, scan: LogScan, other: LogScan | None) -> list[Omission]:
    """The samples that `scan` passed over, and that the other arm's did not take up."""
    taken = {file.path.resolve() for file in other.files} if other else set()
    passed: dict[str, int] = defaultdict(int)
    for file in scan.files:
        if file.other_arm and file.path.resolve() not in taken:
            passed[place_of(file)] += file.other_arm
    return [
        Omission(what=f"{count(number, f'{_OTHER[arm]} sample')} in {place}", why=f"it was given as the {arm} run")
        for place, number in passed.items()
    ]


def _record(run: Run, env: str, versions: Sequence[TaskVersion]) -> None:
    for version in versions:
        key = env, version.kind, version.name
        if key not in run.tasks:
            run.tasks[key] = RecordedTask(env=env, kind=version.kind, name=version.name)
        if version not in run.tasks[key].versions:
            run.tasks[key].versions.append(version)


def _method(kept: Sequence[Copy]) -> Method | None:
    examples = {copy.layout.METHOD: copy.file.name for copy in kept}
    if len(examples.keys() - {None}) > 1:
        files = " and ".join(name for method, name in examples.items() if method)
        raise InputError(
            f"the run mixes ControlArena and Control Tower logs ({files}), which define safety differently"
        )
    if len(examples) != 1:
        return None
    return "control_tower_live" if any(copy.facts.audits for copy in kept) else next(iter(examples))
