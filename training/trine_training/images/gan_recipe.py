"""`trine train gan`."""

from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import torch
from torch import Tensor
from torch.nn import functional as F

from trine.images.networks import Gan
from trine.images.spec import GENERATOR, ImageSpec
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle
from trine_training.export import Comparison, export, trace
from trine_training.images.data import ImageSet, Source, read_image_set
from trine_training.images.gan import CODE_WIDTH, LATENT_WIDTH, Generator, Players
from trine_training.images.gan_scores import gan_scores
from trine_training.images.judge import Judge, JudgeRecipe
from trine_training.images.progress import PREVIEWS, ImageRecipe
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.recipe import Objective, Tuning


@dataclass(frozen=True, kw_only=True)
class GanConfig:
    source: Source
    channels: int = 32


class GanRecipe(ImageRecipe[Players]):
    """min_G max_D  E log σ(D(x)) + E log(1 − σ(D(G(z)))).

    G maximises log σ(D(G(z))) instead, whose gradient does not vanish while G is poor. Both
    players also gain when D can read part of z back from G(z), as in InfoGAN (Chen et al. 2016).
    G must then make different images from different noise, which keeps it from collapsing.
    """

    metric = "validation Fréchet distance"

    def __init__(self, network: Players, judge: Judge, images: ImageSet, run: Run) -> None:
        device = run.torch_device
        cuda = device.type == "cuda"
        self.network, self.judge, self.seed = network.to(device), judge.to(device), run.seed
        self.batch_size = 256 if cuda else 64
        self.train = images.train.to(device)
        self.validation = images.validation.to(device)
        fixed = torch.Generator().manual_seed(run.seed)
        self.noise = torch.randn(len(self.validation), LATENT_WIDTH, generator=fixed).to(device)
        self.fingerprint = images.fingerprint
        self.tuning = Tuning(
            learning_rate=2e-3,
            most_steps=max(5000, 200 * len(self.train) // self.batch_size),
            betas=(0.0, 0.99),
            warm_up=0.02,
            clip=10.0,
            average=0.998,
            half_precision=True,
            validations=20 if cuda else 10,
            export_seconds=8 + 60 * _scoring_effort(run),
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
        self._code, both = noise[:, :CODE_WIDTH], torch.cat([real.centred, self._fake.detach()])
        logits, guesses = self.network.discriminator(both, real.labels.repeat(2))
        on_real, on_fake = logits.chunk(2)
        game = F.softplus(-on_real).mean() + F.softplus(on_fake).mean()
        return game + F.mse_loss(guesses[len(real) :], self._code)

    def loss(self, step: int) -> Tensor:
        logits, guesses = self.network.discriminator(self._fake, self._labels)
        return F.softplus(-logits).mean() + F.mse_loss(guesses, self._code)

    def validate(self, network: Players) -> float:
        chunks = zip(self.noise.split(250), self.validation.labels.split(250), strict=True)
        generated = torch.cat([network.generator(*chunk) for chunk in chunks])
        return self.judge.distance(self.validation.centred, generated)

    def previews(self, network: Players) -> list[Array]:
        images = network.generator(self.noise[:PREVIEWS], self.validation.labels[:PREVIEWS])
        return list(((images + 1) * 127.5).round().byte().permute(0, 2, 3, 1).cpu().numpy())


def _scoring_effort(run: Run) -> float:
    return min(1.0, run.steps / 2000 if run.steps else run.seconds / 600)


def train_gan(config: GanConfig, run: Run) -> Bundle:
    images = read_image_set(config.source, run.seed)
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
        compare=lambda folder, runtime: compare(Gan(folder, runtime), generator, spec),
        score=lambda bundle, runtime: gan_scores(
            Gan(bundle.folder, runtime), judge.cpu(), images, _scoring_effort(run)
        ),
    )


def train_judge(images: ImageSet, run: Run) -> Judge:
    """It gets a fifteenth of the time, and a checkpoint, so a resumed run keeps its yardstick."""
    share = replace(
        run.lasting(run.seconds / 15),
        out=run.checkpoint.with_suffix(".judge"),
        steps=run.steps and min(run.steps, 2000),
        optimizer="adamw",
        learning_rate=None,
    )
    return fit(JudgeRecipe(images, share), share).network


def save_generator(folder: Path, generator: Generator) -> None:
    example = {"noise": torch.zeros(2, LATENT_WIDTH), "labels": torch.zeros(2, dtype=torch.long)}
    onnx.save(trace(generator, example, ["count", "count"], "images"), folder / GENERATOR)


def compare(exported: Gan, generator: Generator, spec: ImageSpec) -> Comparison:
    noise, labels = torch.randn(5, LATENT_WIDTH), torch.arange(5) % len(spec.labels)
    return exported.generate(noise.numpy(), labels.numpy()), generator(noise, labels).numpy()
