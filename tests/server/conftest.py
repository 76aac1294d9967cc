import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest


@pytest.fixture
def serve(tmp_path):
    """Starts `partwise serve` on a copy of a model, on a free port, and gives its address."""
    with ExitStack() as stack:

        def start(model):
            folder = shutil.copytree(model, tmp_path / "model")
            command = [sys.executable, "-m", "partwise", "serve", folder, "--port", "0", "--json"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.terminate)
            return json.loads(process.stdout.readline())["url"]

        yield start
