import os

import httpx
import pytest
from hypothesis import settings

from tests import tiny
from tests.servers import serving
from trine.api.app import create_app
from trine.errors import HubUnavailable
from trine.runtime.sessions import cuda_fault
from trine.settings import Settings
from trine.text.pull import pull

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if config.getoption("numprocesses", None):  # each worker's training then keeps to one core
        os.environ |= {"PYTHON_CPU_COUNT": "1", "OMP_NUM_THREADS": "1"}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (fault := cuda_fault()):
        pytest.skip(fault)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    """The bundled models and nothing else."""
    models = tmp_path_factory.mktemp("no-models")
    app = create_app(Settings(models=models, offline=True, device="cpu", threads=2))
    yield app
    app.state.shelf.close()


@pytest.fixture
async def client(app):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://t") as client:
        yield client


@pytest.fixture(scope="session")
def open_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("no-models")) as server:
        yield server


@pytest.fixture(scope="session")
def keyed_server(tmp_path_factory):
    with serving(
        tmp_path_factory.mktemp("no-models"),
        TRINE_API_KEY="sesame",
        TRINE_API_KEYS='{"trial": {"key": "twice", "rate_limit": 2}}',
        TRINE_CORS_ORIGINS='["https://app.test"]',
    ) as server:
        yield server


@pytest.fixture(scope="session")
def tiny_t5(tmp_path_factory):
    """A random T5 of `transformers`, its checkpoint folder, and the bundle pulled from it."""
    root = tmp_path_factory.mktemp("t5")
    reference = tiny.save_t5(root / "tiny-t5")
    return reference, root / "tiny-t5", pull(str(root / "tiny-t5"), root / "models")


@pytest.fixture(scope="session")
def tiny_marian(tmp_path_factory):
    root = tmp_path_factory.mktemp("marian")
    reference = tiny.save_marian(root / "opus-mt-en-es")
    return reference, root / "opus-mt-en-es", pull(str(root / "opus-mt-en-es"), root / "models")


@pytest.fixture(scope="session")
def t5_small(tmp_path_factory):
    try:
        return pull("google-t5/t5-small", tmp_path_factory.mktemp("pulled"))
    except HubUnavailable as error:
        pytest.skip(str(error))
