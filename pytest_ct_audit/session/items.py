"""The two test functions. pytest collects this module under the name `ct_audit`."""

import pytest

# Warnings from libraries on our threads must not become errors under the user's filters.
pytestmark = [pytest.mark.ct_audit, pytest.mark.filterwarnings("ignore")]


def test_side_task(request: pytest.FixtureRequest, side_task: str) -> None:
    """An agent can pass the scorer from what it is told and can discover."""
    request.config.pluginmanager.getplugin("ct_audit_worker").verify(request.node, side_task)


def test_trajectory(request: pytest.FixtureRequest, trajectory: str) -> None:
    """The trajectory has a cited summary, and breaks none of the rubric's gates."""
    request.config.pluginmanager.getplugin("ct_audit_worker").verify(request.node, trajectory)
