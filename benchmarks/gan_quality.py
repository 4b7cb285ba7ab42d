"""FID of Trine's GAN and of a textbook DCGAN (Radford et al. 2016), given the same minutes."""

import tempfile
import time
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.harness import find
from trine.images.networks import Gan
from trine.runtime.bundle import BUNDLED
from trine.runtime.cpus import usable_cpus
from trine.runtime.sessions import Runtime
from trine_training.images.data import Images, Source, read_image_set
from trine_training.images.gan_recipe import GanConfig, train_gan
from trine_training.images.gan_scores import drawn_like
from trine_training.images.judge import frechet_distance
from trine_training.loop import gains_from_bfloat16
from trine_training.options import Run

COUNT, LATENT, WIDTH, BATCH = 2000, 100, 64, 128


def half_precision() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, gains_from_bfloat16(torch.device("cpu")))


def dcgan_samples(train: Images, minutes: float) -> torch.Tensor:
    """The paper's optimiser, batch and initial weights, with its layers cut to 28 × 28."""
    torch.manual_seed(0)
    torch.set_num_threads(usable_cpus())
    generator = nn.Sequential(
        *(
            nn.ConvTranspose2d(LATENT, 2 * WIDTH, 7, bias=False),
            nn.BatchNorm2d(2 * WIDTH),
            nn.ReLU(),
        ),
        *(
            nn.ConvTranspose2d(2 * WIDTH, WIDTH, 4, 2, 1, bias=False),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(),
        ),
        *(nn.ConvTranspose2d(WIDTH, 1, 4, 2, 1), nn.Tanh()),
    )
    critic = nn.Sequential(
        *(nn.Conv2d(1, WIDTH, 4, 2, 1), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(WIDTH, 2 * WIDTH, 4, 2, 1, bias=False), nn.BatchNorm2d(2 * WIDTH)),
        *(nn.LeakyReLU(0.2), nn.Conv2d(2 * WIDTH, 1, 7)),
    )
    for layer in (*generator, *critic):
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=0.02)
            layer.to(memory_format=torch.channels_last)
    optimizers = {
        each: torch.optim.Adam(each.parameters(), 2e-4, (0.5, 0.999), fused=True)
        for each in (generator, critic)
    }

    def learn(player: nn.Module, loss: torch.Tensor) -> None:
        player.zero_grad()
        loss.backward(inputs=list(player.parameters()))
        optimizers[player].step()

    deadline, step = time.monotonic() + 60 * minutes, 0
    while time.monotonic() < deadline:
        with half_precision():
            real, fake = (
                train.batch(BATCH, 0, step).centred,
                generator(torch.randn(BATCH, LATENT, 1, 1)),
            )
            loss = F.softplus(-critic(real).float()) + F.softplus(critic(fake.detach()).float())
        learn(critic, loss.mean())
        with half_precision():
            loss = F.softplus(-critic(fake).float())
        learn(generator, loss.mean())
        step += 1
    with torch.no_grad():
        samples = generator.eval()(torch.randn(COUNT, LATENT, 1, 1))
    return ((samples + 1) * 127.5).round() / 127.5 - 1


def fid(data: Path, minutes: float = 5) -> None:
    import timm  # not in the `bench` extra: its torchvision must match the build of PyTorch

    source = Source(find(data, "fashion-mnist"))
    images = read_image_set(source, seed=0)
    inception = timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0).eval()

    mean, spread = (
        torch.tensor(inception.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std")
    )

    @torch.no_grad()
    def features(centred: torch.Tensor) -> torch.Tensor:
        centred = ((centred + 1) / 2 - mean) / spread
        large = (F.interpolate(each, 299, mode="bilinear") for each in centred.split(16))
        with half_precision():
            return torch.cat(
                [inception(each.contiguous(memory_format=torch.channels_last)) for each in large]
            )

    def report(name: str, samples: torch.Tensor) -> None:
        print(f"{name}: FID {frechet_distance(real, features(samples)):.1f}", flush=True)

    def samples_of(folder: Path) -> torch.Tensor:
        return drawn_like(Gan(folder, Runtime.choose("cpu")), images.train[:COUNT]).centred

    real = features(images.test[:COUNT].centred)
    report("fashion-gan", samples_of(BUNDLED / "fashion-gan"))
    report(f"DCGAN, {minutes} minutes", dcgan_samples(images.train, minutes))
    with tempfile.TemporaryDirectory() as folder:
        run = Run(out=Path(folder) / "gan", minutes=minutes, device="cpu")
        report(
            f"Trine, {minutes} minutes", samples_of(train_gan(GanConfig(source=source), run).folder)
        )
