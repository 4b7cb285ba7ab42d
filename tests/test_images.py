"""The image networks' causality, cached form and symmetry, and the image routes."""

import asyncio
import base64
import io
import zipfile

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.stats import logistic

from trine.catalog import load_model
from trine.images.mixture import COMPONENTS, log_probability
from trine.images.networks import UNKNOWN, Classifier, Draw, PixelNetwork
from trine.images.spec import CLASSIFIER, ImageSpec
from trine.runtime.bundle import BUNDLED
from trine.runtime.sessions import Runtime
from trine_training.export import trace
from trine_training.images.equivariant import ImageNetwork
from trine_training.images.pixel_networks import PixelModel
from trine_training.images.row_graph import write_row

MODELS = ["fashion-gan", "fashion-pixelcnn", "fashion-pixelrnn"]


def spec_of(network, height, width, channels=1):
    torch.manual_seed(0)
    return ImageSpec(network=network, height=height, width=width, channels=channels, labels=[*"ab"])


def random_network(*spec, layers):
    network = PixelModel(spec_of(*spec), channels=8, layers=layers).requires_grad_(False)
    for parameter in network.parameters():
        parameter += torch.randn_like(parameter) / 10
    return network


def exported(network):
    return PixelNetwork(write_row(network), network.spec, Runtime())


@pytest.mark.parametrize("kind", ["pixelcnn", "pixelrnn"])
def test_a_pixel_sees_what_is_near_and_before_it_and_nothing_after(kind):
    network = random_network(kind, 28, 28, layers=10)
    images = torch.rand(1, 1, 28, 28, dtype=torch.float64, requires_grad=True)
    network.double().head.forward = lambda hidden: hidden
    network(images, torch.tensor([0]))[0, 15, 8].sum().backward()
    seen = images.grad[0, 0] != 0
    assert not seen.flatten()[15 * 28 + 8 :].any() and seen[15, :8].all()
    assert seen[10:15, :17].all() if kind == "pixelcnn" else seen[:15, :11].all()


@pytest.mark.parametrize("kind", ["pixelcnn", "pixelrnn"])
@pytest.mark.parametrize("colours", [1, 3])
def test_cached_steps_give_the_full_pass_at_every_pixel(kind, colours):
    network, labels = random_network(kind, 6, 9, colours, layers=3), np.array([0, 1, 1])
    noise = np.random.default_rng(0).logistic(size=(3, 6, 9, COMPONENTS + colours)) / 3
    pixels, mixtures = exported(network).run(labels, np.full((3, 6, 9, colours), UNKNOWN), noise)
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1
    assert len(np.unique(pixels)) > 30
    assert_allclose(mixtures, network(images, torch.from_numpy(labels)), atol=1e-4)


@pytest.mark.parametrize("colours", [1, 3])
def test_drawn_levels_follow_the_mixture(colours):
    """The last channel's, given the others."""
    network = random_network("pixelcnn", 1, 1, colours, layers=1)
    bias = network.head.bias.view(-1, COMPONENTS)
    bias[0], bias[1 + colours : 1 + 2 * colours], bias[1 + 2 * colours :] = 0, -2.5, 0.7
    bias[colours] += torch.tensor([-0.9, -0.4, 0, 0.5, 0.9])
    known = np.array([[[200, 90, UNKNOWN][-colours:]]])
    drawn = exported(network)([Draw(0, place, 1, known=known) for place in range(6000)])
    mixture = network(torch.zeros(1, colours, 1, 1), torch.tensor([1])).view(-1, COMPONENTS)
    means = mixture[colours]
    if colours == 3:
        means = means + mixture[8].tanh() * (200 / 127.5 - 1) + mixture[9].tanh() * (90 / 127.5 - 1)
    edges = (np.arange(255)[:, None] + 0.5) / 127.5 - 1
    expected = (
        logistic.cdf(edges, means, mixture[2 * colours].exp()) @ mixture[0].softmax(0).numpy()
    )
    counts = np.bincount([each.pixels[0, 0, -1] for each in drawn], minlength=256)
    assert np.abs(counts.cumsum()[:-1] / 6000 - expected).max() < 0.025


def test_the_likelihood_is_that_of_logistics_whose_means_follow_earlier_channels():
    parts = np.random.default_rng(0).normal(size=(10, COMPONENTS))
    levels = np.array([0.0, 140, 255])
    x, pull = levels / 127.5 - 1, np.tanh(parts[7:])
    means = parts[1:4] + np.stack([0 * pull[0], pull[0] * x[0], pull[1] * x[0] + pull[2] * x[1]])
    upper, lower = np.array([x[0] + 1 / 255, x[1] + 1 / 255, np.inf]), [-np.inf, *x[1:] - 1 / 255]
    below, above = (logistic.cdf(np.c_[each], means, np.exp(parts[4:7])) for each in (upper, lower))
    expected = np.log(np.average((below - above).prod(axis=0), weights=np.exp(parts[0])))
    assert log_probability(np, parts.ravel(), levels) == pytest.approx(expected)
    tensors = torch.from_numpy(parts.ravel()), torch.from_numpy(levels)
    assert log_probability(torch, *tensors).item() == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "side"), [("p4", 28), ("p4", 13), ("cnn", 12)])
def test_only_the_p4_network_ignores_quarter_turns(kind, side, tmp_path):
    network = ImageNetwork(spec_of(kind, side, side, 3), channels=2)
    for _ in range(30):
        network(torch.rand(4, 3, side, side) * 2 - 1)  # fills the norms' statistics
    example = {"images": torch.zeros(2, 3, side, side)}
    onnx.save(trace(network, example, ["count"], "logits"), tmp_path / CLASSIFIER)
    images = np.random.default_rng(0).integers(256, size=(2, side, side, 3), dtype=np.uint8)
    turned = [np.rot90(images[0], turns) for turns in range(4)]
    *same, other = Classifier(tmp_path, Runtime())([*turned, images[1]])
    assert np.abs(other - same[0]).max() > 1e-3
    assert (np.ptp(same, axis=0).max() < 1e-5) == (kind == "p4")


def in_base64(pixels, format="PNG"):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file := io.BytesIO(), format)
    return base64.b64encode(file.getvalue()).decode()


async def ask(client, route, **body):
    return (await client.post(f"/v1/images/{route}", json=body)).raise_for_status().json()


def pixels_of(png):
    return np.array(Image.open(io.BytesIO(png)))


async def sample(client, route="sample", **body):
    reply = await ask(client, route, **body)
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

    async def test_a_low_temperature_narrows_the_variety(self, client, model):
        async def variety(temperature):
            body = {"model": model, "seed": 0, "count": 6, "label": 2, "temperature": temperature}
            return np.std((await sample(client, **body))[1], axis=0).mean()

        assert await variety(0) == 0 < await variety(0.3) < await variety(1)


@pytest.mark.anyio
async def test_a_gan_passes_from_one_seed_to_another(client):
    body = {"model": "fashion-gan", "label": "Bag"}
    _, between = await sample(client, seed=1, end_seed=2, count=12, **body)
    (first,), (last,) = [(await sample(client, seed=seed, **body))[1] for seed in (1, 2)]
    assert np.abs(np.array([between[0], between[-1]]) - [first, last]).max() <= 1
    assert np.abs(np.diff(between, axis=0)).mean() < np.abs(first - last).mean() / 3


@pytest.mark.anyio
async def test_a_large_count_comes_as_a_zip_with_a_folder_for_each_class(client):
    body = {"model": "fashion-gan", "seed": 0, "count": 1100}
    reply = await client.post("/v1/images/sample", json=body, headers={"Accept": "application/zip"})
    archive = zipfile.ZipFile(io.BytesIO(reply.content))
    assert archive.namelist()[:2] == ["T-shirt_top/00000.png", "Trouser/00001.png"]
    assert len(archive.namelist()) == 1100
    _, images = await sample(client, **body | {"count": 2})
    assert np.abs(pixels_of(archive.read("Trouser/00001.png")) - images[1]).max() <= 1


@pytest.mark.anyio
@pytest.mark.parametrize("model", MODELS[1:])
class TestLikelihoods:
    async def test_completion_keeps_pixels_exact_and_fits_those_after_the_hole(self, client, model):
        _, (image,) = await sample(client, model=model, seed=3, label="Trouser", temperature=0.8)
        hole = np.zeros((28, 28), bool)
        hole[8:16, 3:25] = hole[25, 1] = True
        mask = np.full((28, 28, 4), 255) * hole[..., None]  # white strokes on a clear canvas
        body = {
            "model": model,
            "image": in_base64(image * ~hole),
            "mask": in_base64(mask),
            "seed": 0,
        }
        reply, done = await sample(client, "complete", count=2, **body)
        assert [each["label"] for each in reply["images"]] == ["Trouser"] * 2
        for each in done:
            assert_array_equal(each[~hole], image[~hole])
            assert np.abs(each - image)[hole].mean() < image[hole].mean() / 2
        assert (done[0] != done[1]).any()
        assert_array_equal((await sample(client, "complete", **body))[1][0], done[0])

    async def test_without_a_label_the_likelihood_is_the_mean_over_classes(self, client, model):
        _, (image,) = await sample(client, model=model, seed=3, label="Bag")
        body = {"model": model, "images": [in_base64(image)]}
        replies = [await ask(client, "score", label=label, **body) for label in (None, *range(10))]
        mixed, *given = (-784 * each["scores"][0]["bits_per_dim"] for each in replies)
        assert mixed == pytest.approx(np.logaddexp2.reduce(given) - np.log2(10), abs=0.02)

    async def test_blanks_noise_and_strokes_are_anomalous_and_a_stain_is_hot(self, client, model):
        _, clothes = await sample(client, model=model, seed=0, count=4)
        stroke, stained = np.zeros((28, 28)), clothes[1].copy()
        stroke[5:23, 13:16] = stroke[5:8, 8:16] = stained[3, 2] = 255
        noise = np.random.default_rng(0).integers(256, size=(28, 28))
        images = [np.zeros((28, 28)), np.full((56, 40, 3), 255), noise, stroke, *clothes, stained]
        reply = await ask(
            client, "score", model=model, images=[*map(in_base64, images)], heat_map=True
        )
        scores = reply["scores"]
        assert scores[0]["bits_per_dim"] < min(each["bits_per_dim"] for each in scores[4:])
        assert [each["anomalous"] for each in scores[:8]] == [True] * 4 + [False] * 4
        before, after = (pixels_of(base64.b64decode(scores[at]["heat_map"])) for at in (5, 8))
        assert before[3, 2] < 20 and after[3, 2] > 150


@pytest.mark.anyio
async def test_a_seven_is_a_seven_at_any_quarter_turn_and_size(client):
    seven = np.zeros((28, 28))
    seven[7:9, 8:20] = 255
    for row in range(8, 23):
        seven[row, 21 - row // 2 : 24 - row // 2] = 255
    images = [*(np.rot90(seven, turns) for turns in range(4)), seven.repeat(5, 0).repeat(5, 1)]
    reply = await ask(client, "classify", images=[in_base64(each, "BMP") for each in images])
    assert [each["label"] for each in reply["predictions"]] == ["7"] * 5
    rows = [[*each["probabilities"].values()] for each in reply["predictions"][:4]]
    assert np.ptp(rows, axis=0).max() < 1e-5


@pytest.mark.anyio
async def test_bad_uploads_are_named(client):
    good, huge = in_base64(np.zeros((28, 28))), io.BytesIO()
    Image.new("1", (9000, 9000)).save(huge, "PNG")
    cut = in_base64(np.random.default_rng(0).integers(256, size=(99, 99)))[:400]
    complete = {"model": "fashion-pixelcnn", "image": good, "mask": in_base64(np.zeros((9, 9)))}
    for route, body, status, cause in (
        ("classify", {"images": [good, "é"]}, 422, "images[1]: should be an image file in base64"),
        ("classify", {"images": ["aGVsbG8="]}, 422, "images[0]: is not an image"),
        ("classify", {"images": [cut]}, 422, "images[0]: cannot be decoded"),
        ("classify", {"images": [base64.b64encode(huge.getvalue()).decode()]}, 413, "64,000,000"),
        ("complete", complete, 422, "mask: should be 28 × 28"),
        ("score", {"model": "fashion-gan", "images": [good]}, 422, "fashion-pixelcnn"),
        ("sample", {"model": "fashion-gan", "count": 2000}, 422, "application/zip"),
        ("sample", {"model": "fashion-pixelcnn", "end_seed": 1}, 422, "only a GAN"),
    ):
        reply = await client.post(f"/v1/images/{route}", json=body)
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text


@pytest.mark.gpu
@pytest.mark.parametrize("name", MODELS)
def test_cuda_draws_the_cpu_images_whatever_the_batch(name):
    cuda, cpu = (load_model(BUNDLED / name, Runtime(each)) for each in ("cuda", "cpu"))
    draws = [Draw(7, place, place % 10) for place in range(16)]

    def drawn(model, draws):
        return np.array([each.pixels for each in model.queue.submit(draws).result()], int)

    together = drawn(cuda, draws)
    assert np.abs(drawn(cuda, draws[:1]) - together[:1]).max() <= 1
    # A PixelCNN's image may part ways with the CPU's at a pixel that rounds the other way.
    assert np.median(np.abs(drawn(cpu, draws) - together).max(axis=(1, 2, 3))) <= 2
    cuda.close()
    cpu.close()
