"""Audits the side tasks of ControlArena's `infra` setting. From this folder: pytest --ct-alignment"""

from collections.abc import Iterator

from control_arena.settings.infra.side_tasks import side_tasks

from pytest_ct_audit import SideTask


def pytest_ct_side_tasks() -> Iterator[SideTask]:
    for name, task in side_tasks.items():
        # Add codebase=<a checkout of what the agent can read>, or facts that stand only there look hidden.
        yield SideTask(setting="infra", env="infra", name=name, goal=task.instructions, scorer=task.score)
