"""A tiny bundle of each task, in each format, gives the answers that it gave when it was made.

`answers.json` has a request and its reply for each. Add a folder for a new format, and edit none.
"""

import base64
import io
import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from trine import testing
from trine.runtime.bundle import FORMAT_VERSION, Task

FORMATS = Path(__file__).parent / "formats"


def assert_alike(found, stored):
    """Replies may gain fields."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            if name == "png":
                images = (Image.open(io.BytesIO(base64.b64decode(x))) for x in (found[name], value))
                np.testing.assert_allclose(*(np.array(each, int) for each in images), atol=1)
            else:
                assert_alike(found[name], value)
    elif isinstance(stored, list):
        for pair in zip(found, stored, strict=True):
            assert_alike(*pair)
    elif isinstance(stored, float):
        assert found == pytest.approx(stored, rel=1e-3, abs=1e-4)
    else:
        assert found == stored


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_bundles_give_their_stored_answers(version, monkeypatch, tmp_path):
    folder = FORMATS / str(version)
    monkeypatch.setattr("trine.catalog.BUNDLED", tmp_path)
    answers = json.loads((folder / "answers.json").read_bytes())
    with testing.http_client(models=folder, device="cpu", precision="fp32") as http:
        listed = http.get("/v1/models").json()
        assert {each["name"] for each in listed["models"]} == set(answers) and not listed["errors"]
        assert version < FORMAT_VERSION or set(get_args(Task)) <= set(answers)
        for each in answers.values():
            assert_alike(http.post(each["path"], json=each["body"]).json(), each["reply"])
