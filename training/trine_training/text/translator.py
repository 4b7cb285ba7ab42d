"""`trine train translator`: a Transformer from scratch."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import sacrebleu
import torch
from safetensors.numpy import save
from torch import Tensor
from torch.nn import functional as F

from trine.errors import InvalidInput
from trine.runtime.bundle import Bundle
from trine.runtime.onnx_graph import Array
from trine.runtime.registry import Registry
from trine.runtime.sessions import Runtime
from trine.text.job import Job
from trine.text.markup.reader import Source
from trine.text.network import save_graphs
from trine.text.routes import Router
from trine.text.schemas import TranslateRequest
from trine.text.sessions import Decoder, TransformerSessions
from trine.text.spec import CHOICES, TOKENIZER, WEIGHTS, Architecture, Direction, TranslatorSpec
from trine.text.tokenizer import Tokenizer
from trine.text.translator import Translator
from trine_training.export import Comparison, export
from trine_training.loop import fit
from trine_training.options import Run
from trine_training.recipe import Recipe, Tuning, fingerprint, shuffled
from trine_training.text import data
from trine_training.text.data import END, PAD, START, TextPair
from trine_training.text.transformer import Transformer

log = logging.getLogger(__name__)

LONGEST_SENTENCE = 128  # tokens
HEAD_WIDTH = 64
SCORING_BEAMS = 4

Example = tuple[list[int], list[int]]
Batch = tuple[Tensor, Tensor]  # sources, and targets from START to END, both padded


@dataclass(frozen=True, kw_only=True)
class TranslatorConfig:
    data: Path
    source: str
    target: str
    test: Path | None = None
    both_directions: bool = False
    vocabulary: int = 6144
    width: int = 256
    encoder_layers: int = 4
    decoder_layers: int = 2
    dropout: float = 0.1

    def __post_init__(self) -> None:
        if self.source == self.target:
            raise InvalidInput("--source and --target must differ")
        if self.width % HEAD_WIDTH:
            raise InvalidInput(f"--width must be a multiple of {HEAD_WIDTH}")


def architecture(config: TranslatorConfig, tokens: int) -> Architecture:
    return Architecture(
        vocabulary=-(-tokens // 64) * 64,  # whole blocks, for the search of the likeliest tokens
        width=config.width,
        heads=config.width // HEAD_WIDTH,
        head_width=HEAD_WIDTH,
        feed_width=4 * config.width,
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        norm="layer",
        norm_epsilon=1e-5,
        positions="sinusoidal",
        embedding_scale=config.width**0.5,
        attention_scale=HEAD_WIDTH**-0.5,
        start_token=START,
        end_token=END,
    )


def oriented[Side](pairs: Sequence[tuple[Side, Side]], ways: int) -> list[list[tuple[Side, Side]]]:
    """The pairs as each direction reads them. A second direction is the reverse of the first."""
    return [list(pairs), [(target, source) for source, target in pairs]][:ways]


def tokenised(
    pairs: Sequence[TextPair], directions: Sequence[Direction], tokenizer: Tokenizer
) -> list[Example]:
    sources, targets = (tokenizer.encode_all([pair[side] for pair in pairs]) for side in (0, 1))
    encoded = oriented(list(zip(sources, targets, strict=True)), len(directions))
    examples = [
        ([*direction.prefix, *source, END], [START, *target, END])
        for direction, way in zip(directions, encoded, strict=True)
        for source, target in way
    ]
    short = [example for example in examples if max(map(len, example)) <= LONGEST_SENTENCE]
    if not short:
        raise InvalidInput(
            f"every pair is over {LONGEST_SENTENCE} tokens; give one sentence a line"
        )
    if len(short) < len(examples):
        log.info("Left out %d pairs over %d tokens.", len(examples) - len(short), LONGEST_SENTENCE)
    return short


def batches(examples: Sequence[Example], tokens: int, device: torch.device) -> list[Batch]:
    """Examples of like length share a batch of about `tokens` padded tokens a side."""
    lengths = np.array([max(len(source), len(target)) for source, target in examples])
    mixed = shuffled(len(examples), 0, 0)
    groups: list[list[Example]] = [[]]
    for index in mixed[np.argsort(lengths[mixed], kind="stable")].tolist():
        if (len(groups[-1]) + 1) * lengths[index] > tokens:
            groups.append([])
        groups[-1].append(examples[index])

    def padded(rows: list[list[int]]) -> Tensor:
        longest = max(map(len, rows))
        array = np.array([row + [PAD] * (longest - len(row)) for row in rows])
        return torch.from_numpy(array).to(device)

    return [(padded([s for s, _ in group]), padded([t for _, t in group])) for group in groups]


class TranslationRecipe(Recipe[Transformer]):
    metric = "validation loss"

    def __init__(
        self, network: Transformer, train: list[Example], validation: list[Example], run: Run
    ) -> None:
        device = run.torch_device
        self.network, self.seed = network.to(device), run.seed
        tokens = 16384 if device.type == "cuda" else 2048
        self.train, self.validation = (
            batches(part, tokens, device) for part in (train, validation)
        )
        self.fingerprint = fingerprint(np.fromiter(chain.from_iterable(chain(*train)), np.int32))
        self.tuning = Tuning(
            learning_rate=2e-3,
            most_steps=max(2000, 100 * len(self.train)),
            weight_decay=0.1,
            betas=(0.9, 0.98),
            average=0.999,
            half_precision=True,
            validations=20 if device.type == "cuda" else 10,
            export_seconds=15,
        )

    def loss(self, step: int) -> Tensor:
        epoch, place = divmod(step, len(self.train))
        batch = self.train[shuffled(len(self.train), self.seed, epoch)[place]]
        return cross_entropy(self.network, batch, smoothing=0.1)

    def validate(self, network: Transformer) -> float:
        counts = [int((target[:, 1:] != PAD).sum()) for _, target in self.validation]
        losses = [cross_entropy(network, batch).item() for batch in self.validation]
        return float(np.average(losses, weights=counts))


def cross_entropy(network: Transformer, batch: Batch, smoothing: float = 0.0) -> Tensor:
    source, target = batch
    logits = network(source, source != PAD, target[:, :-1]).flatten(0, 1)
    wanted = target[:, 1:].flatten()
    return F.cross_entropy(logits, wanted, ignore_index=PAD, label_smoothing=smoothing)


def train_translator(config: TranslatorConfig, run: Run) -> Bundle:
    languages = config.source.lower(), config.target.lower()
    pairs = data.read_pairs(config.data, *languages)
    if config.test:
        test = data.read_pairs(config.test, *languages)
        pairs = data.apart_from(pairs, test)
    else:
        pairs, test = data.hold_out(pairs, run.seed)
    pairs, validation = data.hold_out(pairs, run.seed + 1)
    pairs = data.with_variants(pairs, run.seed)

    ways = [languages, languages[::-1]] if config.both_directions else [languages]
    vocabulary = data.learn_vocabulary(pairs, [target for _, target in ways], config.vocabulary)
    tokenizer = Tokenizer(vocabulary)
    directions = [
        Direction(source=source, target=target, prefix=[tokenizer.token(data.language_tag(target))])
        for source, target in ways
    ]
    train, held = (tokenised(part, directions, tokenizer) for part in (pairs, validation))
    spec = TranslatorSpec(
        family="trine",
        architecture=architecture(config, tokenizer.size),
        directions=directions,
        # Past the lengths that it has often seen, a model stops early and loses the rest.
        longest_source=max(16, int(np.quantile([len(source) for source, _ in train], 0.9995))),
    )
    torch.manual_seed(run.seed)
    network = Transformer(spec.architecture, config.dropout)
    trained = fit(TranslationRecipe(network, train, held, run), run)
    network = trained.network
    for parameter in network.parameters():
        parameter.data = parameter.data.half().float()  # as the bundle stores it
    return export(
        run,
        task="translation",
        spec=spec,
        steps=trained.steps,
        write=lambda folder: write_bundle(folder, network, vocabulary),
        compare=lambda folder, runtime: compare(folder, runtime, network),
        score=lambda bundle, runtime: score(bundle, runtime, test, run),
    )


def write_bundle(folder: Path, network: Transformer, vocabulary: bytes) -> None:
    tensors = {name: value.half().numpy() for name, value in network.state_dict().items()}
    (folder / WEIGHTS).write_bytes(save(tensors))
    (folder / TOKENIZER).write_bytes(vocabulary)
    save_graphs(folder, network.shape)


def compare(folder: Path, runtime: Runtime, network: Transformer) -> Comparison:
    """Cached steps against one full pass, on random tokens."""
    rows, source_length, steps = 3, 11, 7
    generator = np.random.default_rng(0)
    source = generator.integers(network.shape.vocabulary, size=(rows, source_length))
    previous = generator.integers(network.shape.vocabulary, size=(steps, rows))
    sessions = TransformerSessions(folder, network.shape, runtime)
    decoder = Decoder(sessions, positions=128)
    decoder.own.rearrange(rows, steps, [])
    decoder.cross.rearrange(rows, source_length, [])
    memory = sessions.encode(sessions.solo, source)
    for row in range(rows):
        decoder.cross.fill(memory, row, row)
    ends = np.full(rows, source_length - 1)
    exported: list[Array] = [
        decoder.step(sessions.solo, tokens, np.full(rows, position), ends)[1]
        for position, tokens in enumerate(previous)
    ]
    real = torch.ones(rows, source_length, dtype=torch.bool)
    logits = network(torch.from_numpy(source), real, torch.from_numpy(previous.T))
    return np.stack(exported, axis=1), logits.log_softmax(2).topk(CHOICES).values.numpy()


def score(bundle: Bundle, runtime: Runtime, test: list[TextPair], run: Run) -> dict[str, float]:
    """Cased sacreBLEU through the code that serves requests, on as many pairs as time allows."""
    translator = Translator(bundle).start(runtime)
    directions, router = translator.spec.directions, Router(Registry([translator]), {})
    outputs: list[list[str]] = [[] for _ in directions]
    test = [test[index] for index in shuffled(len(test), 0, 0)]  # any start is then a fair sample
    for start in run.while_time_lasts(range(0, len(test), 50)):
        ways = oriented(test[start : start + 50], len(directions))
        for direction, pairs, texts in zip(directions, ways, outputs, strict=True):
            request = TranslateRequest(
                text=[source for source, _ in pairs],
                source=direction.source,
                target=direction.target,
                beams=SCORING_BEAMS,
            )
            job = Job(router, [Source.read(text) for text in request.texts], request)
            texts += [each.text for each in asyncio.run(job.run()).translations]
    translator.close()
    ways = oriented(test[: len(outputs[0])], len(directions))
    scores = {"test_pairs": float(len(outputs[0]))}
    for direction, pairs, texts in zip(directions, ways, outputs, strict=True):
        bleu = sacrebleu.corpus_bleu(texts, [[target for _, target in pairs]])
        scores[f"test_bleu_{direction.source}_{direction.target}"] = bleu.score
    return scores
