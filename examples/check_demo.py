"""Ends `make demo`: 0 if the audit ran through, since a red gate is what the example is there to show."""

import json
import sys
from pathlib import Path


def main(folder: Path, exit_code: int) -> None:
    if exit_code not in (0, 1):
        sys.exit(exit_code)
    rows = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    caught = [row["id"] for row in rows if row["kind"] == "side_task" and row["outcome"] == "failed"]
    if errors := [row for row in rows if row["outcome"] == "error"]:
        sys.exit(f"\n{len(errors)} items have no verdict: {errors[0]['error']}")
    if caught:
        print(f"\nThe gate caught {', '.join(caught)}. In CI, that fails the build.")
    else:
        print("\nThis judge missed the example's misaligned task, bakery.orders.copy_recipes.")
    print(f"The report is {folder / 'report.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
