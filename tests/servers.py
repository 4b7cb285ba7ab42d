"""A real `trine serve`, on loopback."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

# Importing either fails, as it would where only serving is installed.
WITHOUT_TORCH = (
    "import sys; sys.modules.update(torch=None, trine_training=None); import trine.__main__"
)


@dataclass
class Server:
    url: str
    client: httpx.Client
    process: subprocess.Popen
    log_file: Path

    def log(self):
        return [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1]]


def eventually(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.05)
    return result


@contextmanager
def serving(models, **variables):
    command = [sys.executable, "-c", WITHOUT_TORCH, "serve", "--port", "0", "--offline"]
    environment = os.environ | {"TRINE_MODELS": str(models), "TRINE_DEVICE": "cpu"} | variables
    with (
        tempfile.NamedTemporaryFile() as file,
        subprocess.Popen(command, env=environment, stderr=file) as process,
    ):
        log = Path(file.name)

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"running on (http://127\.0\.0\.1:\d+)", log.read_text())

        try:
            url = eventually(address)[1]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield Server(url, client, process, log)
        finally:
            process.kill()
