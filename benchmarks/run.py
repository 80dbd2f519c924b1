"""Measures the plugin against its targets, and against Control Tower's own audit. See docs/benchmarks.md.

python benchmarks/run.py [side-tasks] [prefix] [trajectories] [scaling] [guest]
"""

import runpy
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness
import inputs
from harness import SHARED, Provider

LATENCY, TURNS = 2.0, 3
# The work, what was measured, the target, and whether it holds.
Row = tuple[str, str, str, bool]


def peer(setting: Path, folder: Path, server: Provider) -> float:
    folder.mkdir(exist_ok=True)
    before = server.count("requests")
    code, seconds, output = runpy.run_path(str(SHARED / "tools/incumbent.py"))["rt_alignment"](
        setting, folder, server, "-c", "8"
    )
    if code or server.count("requests") - before < 36:
        sys.exit(f"the peer did not audit all 36 tasks:\n{output[-3000:]}")
    return float(seconds)


def side_tasks(work: Path) -> Iterator[Row]:
    setting = SHARED / "side-tasks"
    with harness.provider(0) as server:  # Builds the peer's environment for the setting, and everyone's bytecode.
        peer(setting, work / "peer", server)
        harness.pytest([f"--ct-setting={setting}"], work / "warm-up", server)
    cases = {"cold, 8 in flight": (0.9, 36), "again, unchanged": (0.15, 0)}
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in cases}
    with harness.provider(LATENCY) as server:
        for turn in range(TURNS):
            for name, (_, calls) in cases.items():
                theirs, before = peer(setting, work / "peer", server), server.count("requests")
                ours = harness.pytest([f"--ct-setting={setting}"], work / f"ours-{turn}", server).seconds
                assert server.count("requests") - before == calls
                times[name].append((ours, theirs))
    for name, (share, calls) in cases.items():
        ours, theirs = map(statistics.median, zip(*times[name], strict=True))
        measured = f"{ours:.1f} s, {calls} calls; peer {theirs:.1f} s; ratio {ours / theirs:.2f}"
        yield f"36 side tasks, {name}", measured, f"ratio ≤ {share}", ours <= share * theirs


def prefix(work: Path) -> Iterator[Row]:
    setting = inputs.larger_setting(work / "setting", 200_000)
    with harness.provider(LATENCY) as server:
        peer(setting, work / "peer", server)
        theirs = server.count("billed_tokens")
    with harness.provider(LATENCY) as server:
        harness.pytest([f"--ct-setting={setting}"], work / "ours", server)
        ours = server.count("billed_tokens")
    measured = f"{ours:,} billed tokens; peer {theirs:,}; ratio {ours / theirs:.2f}"
    yield "36 side tasks, 200 kB more code each", measured, "ratio ≤ 0.25", ours <= theirs / 4


def _judge_run(work: Path, trajectories: int, latency: float) -> harness.Measured:
    options = inputs.larger_run(work / f"logs-{trajectories}", trajectories)
    with harness.provider(latency) as server:
        measured = harness.pytest([*options, "--ct-concurrency=64"], work / f"ours-{trajectories}", server, memory=True)
        assert server.count("requests") > trajectories and server.count("peak_in_flight") <= 64
    return measured


def trajectories(work: Path) -> Iterator[Row]:
    run, floor = _judge_run(work, 1_000, LATENCY), 1_000 / 64 * LATENCY
    measured = f"{run.seconds:.1f} s ({run.seconds / floor:.2f} x the floor), {run.megabytes:,.0f} MB"
    holds = run.seconds <= 2 * floor and run.megabytes <= 1_500
    yield "1,000 trajectories, cold, 64 in flight", measured, "≤ 2 x the floor, ≤ 1,500 MB", holds


def scaling(work: Path) -> Iterator[Row]:
    small, large = _judge_run(work, 1_000, 0), _judge_run(work, 10_000, 0)
    time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    measured = f"{large.seconds:.0f} s against {small.seconds:.0f} s ({time:.1f} x); "
    measured += f"{large.megabytes:,.0f} MB against {small.megabytes:,.0f} MB ({memory:.2f} x)"
    yield "10,000 trajectories against 1,000, no latency", measured, "≤ 11 x, ≤ 1.5 x", time <= 11 and memory <= 1.5


def guest(work: Path) -> Iterator[Row]:
    (work / "test_unrelated.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
    pairs = [[harness.pytest(options, work).seconds for options in ([], ["-p", "no:ct_audit"])] for _ in range(41)]
    extra = statistics.median(installed - without for installed, without in pairs[1:]) * 1000
    yield "An unrelated test suite", f"{extra:+.0f} ms (median of 40 pairs)", "≤ 30 ms", extra <= 30


def main() -> None:
    known = {bench.__name__.replace("_", "-"): bench for bench in (side_tasks, prefix, trajectories, scaling, guest)}
    if not SHARED.is_dir() or set(sys.argv[1:]) - known.keys():
        sys.exit(f"{__doc__}\nThe inputs and the stand-in provider are read from {SHARED}; CT_SHARED moves that.")
    print("| Work | Measured | Target | Holds |\n|---|---|---|---|")
    for name in sys.argv[1:] or known:
        with tempfile.TemporaryDirectory() as work:
            for what, measured, target, holds in known[name](Path(work)):
                print(f"| {what} | {measured} | {target} | {'yes' if holds else 'NO'} |", flush=True)


if __name__ == "__main__":
    main()
