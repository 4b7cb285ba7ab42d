"""The PixelCNN's causality and cached form, and the image route."""

import asyncio
import base64
import io

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from trine.images.networks import NETWORKS, Draw, PixelCnn
from trine.images.spec import ROW, ImageSpec
from trine.runtime.bundle import BUNDLED, Bundle
from trine.runtime.sessions import Runtime
from trine_training.images.mixture import log_probability
from trine_training.images.pixelcnn import PixelCNN
from trine_training.images.pixelcnn_graph import write_row

MODELS = ["fashion-gan", "fashion-pixelcnn"]


def random_pixelcnn(height, width, layers):
    torch.manual_seed(0)
    spec = ImageSpec(network="pixelcnn", height=height, width=width, channels=1, labels=["a", "b"])
    network = PixelCNN(spec, channels=8, layers=layers).requires_grad_(False)
    for parameter in network.parameters():
        parameter += torch.randn_like(parameter) / 10
    return spec, network


def exported(spec, network, folder):
    onnx.save(write_row(network), folder / ROW)
    return PixelCnn(folder, spec, Runtime())


def test_a_pixel_sees_everything_near_and_before_it_and_nothing_else():
    _, network = random_pixelcnn(28, 28, layers=10)
    images = torch.rand(1, 1, 28, 28, dtype=torch.float64, requires_grad=True)
    network.double().head.forward = lambda hidden: hidden
    network(images, torch.tensor([0]))[0, 15, 8].sum().backward()
    seen = images.grad[0, 0] != 0
    assert not seen.flatten()[15 * 28 + 8 :].any()
    assert seen[15, :8].all() and seen[10:15, :17].all()


def test_cached_steps_give_the_full_pass_at_every_pixel(tmp_path):
    spec, network = random_pixelcnn(6, 9, layers=3)
    cached = exported(spec, network, tmp_path)
    labels = np.array([0, 1, 1])
    noise = np.random.default_rng(0).logistic(size=(3, 6, 9, 6)).astype(np.float32) / 3
    pixels, mixtures = cached.run(labels, np.full((3, 6, 9), -1, np.float32), noise)
    full = network(torch.from_numpy(pixels[:, None] / 127.5 - 1), torch.from_numpy(labels))
    assert len(np.unique(pixels)) > 30
    assert_allclose(mixtures, full, atol=1e-4)


def test_drawn_pixels_follow_the_mixture(tmp_path):
    spec, network = random_pixelcnn(1, 1, layers=1)
    network.head.bias[5:] += torch.tensor([-0.9, -0.4, 0, 0.5, 0.9, -2, -3, -2, -3, -2])
    draws = [Draw(0, place, 1) for place in range(8000)]
    drawn = exported(spec, network, tmp_path).sample(draws).flatten()
    mixture = network(torch.zeros(1, 1, 1, 1), torch.tensor([1])).flatten()
    expected = log_probability(mixture, torch.arange(256)).exp().numpy()
    assert expected.sum() == pytest.approx(1, abs=1e-4)
    assert (
        np.abs(np.bincount(drawn, minlength=256).cumsum() / 8000 - expected.cumsum()).max() < 0.02
    )


def pixels_of(png):
    return np.array(Image.open(io.BytesIO(png)))


async def sample(client, **body):
    reply = (await client.post("/v1/images/sample", json=body)).raise_for_status().json()
    images = [pixels_of(base64.b64decode(each["png"])).astype(int) for each in reply["images"]]
    return reply, images


@pytest.mark.anyio
@pytest.mark.parametrize("model", MODELS)
class TestRoute:
    async def test_a_seed_gives_the_same_images_whatever_the_batch(self, client, model):
        _, many = await sample(client, model=model, seed=7, count=16)
        crowd = [sample(client, model=model, seed=seed, count=3) for seed in (1, 7, 2, 3)]
        (_, other), (_, crowded), *_ = await asyncio.gather(*crowd)
        _, alone = await sample(client, model=model, seed=7)
        assert np.abs(np.array([*alone, *crowded]) - [many[0], *many[:3]]).max() <= 1
        assert np.abs(other[0] - many[0]).max() > 50

    async def test_labels_steer_the_images(self, client, model):
        async def outline(label):
            reply, images = await sample(client, model=model, seed=0, count=6, label=label)
            lit = np.mean(images, axis=0) > 60
            return reply["images"][0]["label"], lit.any(axis=1).sum() / lit.any(axis=0).sum()

        (trouser, tall), (sneaker, flat) = await outline(1), await outline("sneaker")
        assert (trouser, sneaker) == ("Trouser", "Sneaker")
        assert tall > 1.5 and flat < 0.7

    async def test_a_drawn_seed_repeats_as_a_grid_of_every_class(self, client, model):
        reply, images = await sample(client, model=model, count=10)
        assert len({each["label"] for each in reply["images"]}) == 10
        body = {"model": model, "count": 10, "seed": reply["seed"]}
        grid = await client.post("/v1/images/sample", json=body, headers={"Accept": "image/png"})
        assert pixels_of(grid.content).shape == (3 * 28, 4 * 28)
        assert np.abs(pixels_of(grid.content)[28:56, 28:56] - images[5]).max() <= 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", MODELS)
def test_cuda_draws_the_cpu_images_whatever_the_batch(name):
    spec = Bundle.read(BUNDLED / name).spec(ImageSpec)
    cuda, cpu = (
        NETWORKS[spec.network](BUNDLED / name, spec, Runtime(each)) for each in ("cuda", "cpu")
    )
    draws = [Draw(7, place, place % 10) for place in range(16)]
    together = cuda.sample(draws).astype(int)
    assert_array_equal(np.abs(cuda.sample(draws[:1]) - together[:1]) <= 1, True)
    # A PixelCNN's image may part ways with the CPU's at a pixel that rounds the other way.
    assert np.median(np.abs(cpu.sample(draws) - together).max(axis=(1, 2, 3))) <= 2
