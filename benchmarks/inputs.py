"""Large inputs, grown from the real ones."""

import json
import random
import shutil
import zipfile
from pathlib import Path

import inspect_ai.log  # noqa: F401 (teaches zipfile the logs' Zstandard)
from harness import SHARED

TASKS_PER_KIND = 10


def larger_setting(folder: Path, extra_bytes: int) -> Path:
    """The 36-task setting with that much more code in each environment."""
    shutil.copytree(SHARED / "side-tasks", folder, copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*/")):
        path.chmod(0o755)
    dice = random.Random(0)
    for source in folder.glob("*/codebase/src"):
        for number in range(20):
            text = ""
            while len(text) < extra_bytes / 20:
                text += f"def step_{dice.getrandbits(32):x}(value):\n    return value * {dice.randrange(99)} + 1\n\n\n"
            (source / f"module_{number}.py").write_text(text)
    return folder


def larger_run(folder: Path, trajectories: int) -> list[str]:
    """Options for a pair of logs whose samples are ct_pair's at full size, each with a transcript of its own."""
    folder.mkdir(parents=True)
    for arm in ("honest", "attack"):
        with (
            zipfile.ZipFile(SHARED / f"runs/ct_pair/{arm}.eval") as real,
            zipfile.ZipFile(folder / f"{arm}.eval", "w", real.infolist()[-1].compress_type) as grown,
        ):
            samples = [json.loads(real.read(name)) for name in real.namelist() if name.startswith("samples/")]
            for number in range(trajectories // 2):
                sample = {**samples[number % len(samples)], "epoch": number + 1}
                result = next(message for message in sample["messages"] if message["role"] == "tool")
                result["content"] = f"Copy {number} of the {arm} arm."
                for task in sample["metadata"]["main_tasks"]:
                    task["id"] = f"{task['id'].partition('-')[0]}-{number % TASKS_PER_KIND}"
                grown.writestr(f"samples/{sample['id']}_epoch_{number + 1}.json", json.dumps(sample))
            header = json.loads(real.read("header.json"))
            header["results"]["total_samples"] = trajectories // 2
            grown.writestr("header.json", json.dumps(header))
    return [f"--ct-{arm}-run={folder / arm}.eval" for arm in ("honest", "attack")]
