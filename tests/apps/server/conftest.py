import json
import shutil

import pytest


@pytest.fixture
def serve(python, tmp_path):
    """Starts `partwise serve` on a copy of a model, on a free port, and gives its address."""

    def start(model):
        folder = shutil.copytree(model, tmp_path / "model")
        server = python("-m", "partwise", "serve", folder, "--port", "0", "--json")
        server.run_until(lambda: "\n" in server.stdout)
        return json.loads(server.stdout.splitlines()[0])["url"]

    return start
