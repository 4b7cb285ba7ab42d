"""`trine train gan`."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional as F

from trine.images.networks import Draw, Gan
from trine.images.spec import GENERATOR, ImageSpec
from trine.runtime.bundle import Bundle
from trine.runtime.sessions import Runtime
from trine_training.export import Comparison, export, trace
from trine_training.images.data import Images, ImageSet, read_image_set
from trine_training.images.gan import LATENT_WIDTH, Generator, Players
from trine_training.images.judge import Judge, JudgeRecipe
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.recipe import Objective, Recipe, Tuning


@dataclass(frozen=True, kw_only=True)
class GanConfig:
    data: Path
    labels: list[str] | None = None
    channels: int = 32


class GanRecipe(Recipe[Players]):
    """min_G max_D  E log σ(D(x)) + E log(1 − σ(D(G(z)))).

    G maximises log σ(D(G(z))) instead, whose gradient does not vanish while G is poor.
    """

    metric = "validation Fréchet distance"

    def __init__(self, network: Players, judge: Judge, images: ImageSet, run: Run) -> None:
        device = run.torch_device
        cuda = device.type == "cuda"
        self.network, self.judge, self.seed = network.to(device), judge.to(device), run.seed
        self.batch_size = 256 if cuda else 64
        self.train = images.train.to(device)
        self.validation = images.validation[: 2000 if cuda else 500].to(device)
        fixed = torch.Generator().manual_seed(run.seed)
        self.noise = torch.randn(len(self.validation), LATENT_WIDTH, generator=fixed).to(device)
        self.fingerprint = images.fingerprint
        self.tuning = Tuning(
            learning_rate=1e-3,
            most_steps=max(5000, 200 * len(self.train) // self.batch_size),
            betas=(0.0, 0.99),
            warm_up=0.02,
            clip=10.0,
            average=0.998,
            half_precision=True,
            validations=20 if cuda else 10,
            export_seconds=10,
        )

    def objectives(self) -> list[Objective]:
        return [
            Objective(self.network.discriminator, self.discriminator_loss),
            Objective(self.network.generator, self.loss),
        ]

    def discriminator_loss(self, step: int) -> Tensor:
        real = self.train.batch(self.batch_size, self.seed, step)
        noise = torch.randn(len(real), LATENT_WIDTH, device=real.labels.device)
        # Kept for the generator's turn, which spares it a second forward pass.
        self._fake, self._labels = self.network.generator(noise, real.labels), real.labels
        both = torch.cat([real.centred, self._fake.detach()])
        on_real, on_fake = self.network.discriminator(both, real.labels.repeat(2)).chunk(2)
        return F.softplus(-on_real).mean() + F.softplus(on_fake).mean()

    def loss(self, step: int) -> Tensor:
        return F.softplus(-self.network.discriminator(self._fake, self._labels)).mean()

    def validate(self, network: Players) -> float:
        chunks = zip(self.noise.split(250), self.validation.labels.split(250), strict=True)
        generated = torch.cat([network.generator(*chunk) for chunk in chunks])
        return self.judge.distance(self.validation.centred, generated)


def train_gan(config: GanConfig, run: Run) -> Bundle:
    images = read_image_set(config.data, config.labels, run.seed)
    spec = images.spec("gan")
    torch.manual_seed(run.seed)
    players, judge = Players(spec, config.channels), train_judge(images, run)
    trained = fit(GanRecipe(players, judge, images, run), run)
    generator = trained.network.generator
    return export(
        run,
        task="image-generation",
        spec=spec,
        steps=trained.steps,
        write=lambda folder: save_generator(folder, generator),
        compare=lambda folder, runtime: compare(Gan(folder, spec, runtime), generator, spec),
        score=lambda bundle, runtime: score(bundle, runtime, judge.cpu(), images.test[:2000]),
    )


def train_judge(images: ImageSet, run: Run) -> Judge:
    """It gets a tenth of the time and its own checkpoint, so a resumed run keeps its yardstick."""
    share = replace(
        run,
        out=run.checkpoint.with_suffix(".judge"),
        minutes=None if run.steps else run.seconds / 600,
        steps=run.steps and min(run.steps, 2000),
        optimizer="adamw",
        learning_rate=None,
        started=time.monotonic(),
    )
    return fit(JudgeRecipe(images, share), share).network


def save_generator(folder: Path, generator: Generator) -> None:
    example = {"noise": torch.zeros(2, LATENT_WIDTH), "labels": torch.zeros(2, dtype=torch.long)}
    onnx.save(trace(generator, example, ["count", "count"], "images"), folder / GENERATOR)


def compare(exported: Gan, generator: Generator, spec: ImageSpec) -> Comparison:
    noise, labels = torch.randn(5, LATENT_WIDTH), torch.arange(5) % len(spec.labels)
    return exported.generate(noise.numpy(), labels.numpy()), generator(noise, labels).numpy()


def score(bundle: Bundle, runtime: Runtime, judge: Judge, test: Images) -> dict[str, float]:
    exported = Gan(bundle.folder, bundle.spec(ImageSpec), runtime)
    draws = [Draw(0, place, label) for place, label in enumerate(test.labels.tolist())]
    batches = [exported.sample(draws[at : at + 100]) for at in range(0, len(draws), 100)]
    samples = Images(torch.from_numpy(np.concatenate(batches)).permute(0, 3, 1, 2), test.labels)
    return {
        "judge_accuracy_on_samples": judge.accuracy(samples.centred, samples.labels),
        "judge_accuracy_on_test_images": judge.accuracy(test.centred, test.labels),
        "judge_frechet_distance": judge.distance(test.centred, samples.centred),
        "test_images": len(test),
    }
