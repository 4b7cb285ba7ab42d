"""Schemathesis: no request gets a server error, and every reply is as the schema says."""

import os
import subprocess
import sys

CHECKS = (
    "not_a_server_error status_code_conformance content_type_conformance "
    "response_schema_conformance"
)


def test_every_route_keeps_to_its_schema(open_server, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{open_server.url}/openapi.json"]
    command += ["--checks", ",".join(CHECKS.split()), "--phases", "examples,fuzzing", "--seed", "0"]
    command += ["--max-examples", os.environ.get("SCHEMA_EXAMPLES", "10")]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr
