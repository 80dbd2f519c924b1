"""Runs a command with the scripted provider behind every provider's base URL."""

import os
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))
    from tests.support.provider import Provider

    with Provider() as provider:
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | provider.environment, check=False).returncode)
