"""The walk-throughs and the README's calls, run as they are written."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A refused request fails the script, and a server that it started ends with it.
PRELUDE = """set -e; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
curl() { command curl --silent --show-error --fail-with-body "$@"; }
"""


def blocks(file, language):
    return re.findall(rf"^```{language}\n(.*?)^```", file.read_text(), re.DOTALL | re.MULTILINE)


def shell(script, folder, port):
    variables = {
        "TRINE_PORT": str(port),
        "TRINE_OFFLINE": "1",
        "TRINE_MODELS": str(folder / "none"),
    }
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "-c", PRELUDE + script.replace("localhost:8000", f"127.0.0.1:{port}")]
    return subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)


@pytest.mark.parametrize(
    ("name", "printed", "written"),
    [
        ("locales", " morgen", "de.po"),
        ("csv-to-endpoint", '"influences":[{"id":"a', "answers.csv"),
        ("folder-to-sampler", "ready", "discs.png"),
    ],
)
def test_a_walk_through(name, printed, written, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    assert printed in shell("".join(blocks(folder / "README.md", "sh")), folder, port)
    assert (folder / written).stat().st_size


def test_the_readmes_calls_get_the_replies_that_it_shows(open_server, tmp_path):
    (session,) = blocks(ROOT / "README.md", "console")
    calls = re.findall(r"^\$ (.*)\n(.*)", session, re.MULTILINE)
    assert len(calls) == 3
    for command, shown in calls:
        reply = shell(command, tmp_path, open_server.client.base_url.port)
        if "t5-small" in shown:  # offline, the bundled model answers
            assert "{name}" in json.loads(reply)["translations"][0]["text"]
        else:  # an ellipsis stands for the rest of a number or a file
            assert re.fullmatch(re.escape(shown).replace("…", r"[\w+/=]*"), reply)


def test_the_python_examples_run(open_server, tmp_path):
    scripts = [(ROOT / "examples/quickstart.py").read_text(), *blocks(ROOT / "README.md", "python")]
    for script in scripts:
        script = script.replace("trine.Client()", "trine.Client(sys.argv[1])")
        command = [sys.executable, "-c", f"import sys\n{script}", open_server.url]
        assert subprocess.check_output(command, cwd=tmp_path)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "trine", "--help"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "doctor" in result.stdout
    assert not re.search(r"\| +(numpy|pydantic|rich|onnxruntime)$", result.stderr, re.MULTILINE)
