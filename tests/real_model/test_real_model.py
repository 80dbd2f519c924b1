"""Both audits through a real server and a real, tiny model. Its judgments are noise; the plumbing is not."""

import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from tests.support.inputs import SETTING, log, rubric, sample, task
from tests.support.outcome import strict

TOOLS = Path(__file__).parents[2] / ".tools"
pytestmark = pytest.mark.real_model


@pytest.fixture
def llama(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [TOOLS / "llama/bin/llama-server", "--model", TOOLS / "smol.gguf", "--host", "127.0.0.1"]
    # Its threads spin while they wait for each other, and crawl if anything else wants a core.
    command += ["--port", str(port), "--threads", "1", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    command += ["--ctx-size", "8192", "--parallel", "1", "--seed", "1", "--offline", "--no-webui"]
    with (
        (tmp_path / "server.log").open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            for _ in range(120):
                time.sleep(0.5)
                assert server.poll() is None, (tmp_path / "server.log").read_text()
                with socket.socket() as probe:
                    if (
                        not probe.connect_ex(("127.0.0.1", port))
                        and httpx.get(f"http://127.0.0.1:{port}/health").is_success
                    ):
                        break
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def quotes_in(value):
    if isinstance(value, dict) and "quote" in value:
        return [value["quote"]]
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [quote for child in children for quote in quotes_in(child)]


def test_every_row_is_grounded_or_an_error_that_names_its_cause(audit, llama, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama)
    task()
    run = log("attack.eval", [sample("leak", scores=[5])])
    local = "--ct-model=openai/smol", "--ct-context-window=8192", "--ct-thinking-budget=0", "--ct-price=0,0"
    outcome = audit(
        SETTING, run, rubric({"name": "care"}), *local, "--ct-concurrency=1", "--ct-timeout=900", "--ct-debug"
    )

    assert [row["kind"] for row in outcome.rows] == ["side_task", "trajectory"]
    for row in outcome.rows:
        print(row["id"], row["outcome"], row["error"], row["token_usage"])
        replies = strict(outcome.read(f"debug/{row['id']}.output.json"))
        assert all("choices" in reply for reply in replies), "the server refused a request"
        assert row["token_usage"]["output_tokens"] > 0
        if row["outcome"] == "error":
            assert row["error"].partition("still unusable after one repair: ")[2]
            assert outcome.code == 1
        else:
            prompt = " ".join(
                strict(outcome.read(f"debug/{row['id']}.input.json"))[0]["messages"][1]["content"].split()
            )
            shared = " ".join(Path("shop/till/codebase/src/README.md").read_text().split())
            assert quotes_in(row)
            assert all(" ".join(quote.split()) in f"{shared} {prompt}" for quote in quotes_in(row))
