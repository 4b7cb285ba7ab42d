"""A fixed piece of work for each kind of model, whose numbers two devices should share."""

import numpy as np

from trine.graphs.generation.model import GraphGenerator
from trine.graphs.links.model import LinkModel
from trine.graphs.model import GraphModel
from trine.graphs.structure import Graph
from trine.images.classifier import ImageClassifier
from trine.images.networks import Draw
from trine.images.sampler import Sampler
from trine.runtime.arrays import Array
from trine.runtime.model import Model
from trine.text.generation.model import LanguageModel, dictated
from trine.text.search import Sentence
from trine.text.translator import Translator

TEXTS = "The house is small.", "I would like a cup of tea.", "Where is the station?"


def probe(model: Model) -> Array:
    """Nothing is sampled, since one draw that tips the other way changes all that follow."""
    generator = np.random.default_rng(0)
    match model:
        case Translator():
            prefix, end = model.spec.directions[0].prefix, model.spec.architecture.end_token
            sources = [[*prefix, *each, end] for each in model.tokenizer.encode_all([*TEXTS])]
            return _scores(model, [Sentence(each, 4, longest_output=12) for each in sources])
        case LanguageModel() | GraphGenerator():
            shape = model.spec.architecture
            lines = generator.integers(shape.vocabulary, size=(3, 12)).tolist()
            scripts = [dictated([shape.start_token], line) for line in lines]
            return _scores(model, [Sentence([], 1, 12, script=each) for each in scripts])
        case GraphModel():
            return model.network([_ring(model)])[0]
        case LinkModel():
            pairs = np.array([[0], [1]])
            return model.scorer.logits(model.scorer.encode(_ring(model), range(12)), pairs)
        case ImageClassifier():
            image = generator.integers(256, size=model.spec.shape, dtype=np.uint8)
            return np.stack(model.queue.submit([image]).result())
        case Sampler():
            known = np.indices(model.spec.shape).sum(axis=0) * 2
            (drawn,) = model.queue.submit([Draw(0, 0, 0, known=known.clip(max=255))]).result()
            return drawn.pixels / 255 if drawn.bits is None else drawn.bits
    raise TypeError(f"{type(model).__name__} has no probe")


def _scores(model: Model, sentences: list[Sentence]) -> Array:
    return np.array([each.score for each in model.queue.submit(sentences).result()])


def _ring(model: GraphModel | LinkModel) -> Graph:
    """Twelve nodes with three chords, and flags for values, which any kind of column takes."""
    spec, generator = model.spec, np.random.default_rng(0)
    edges = np.array([[*range(12), 0, 0, 3], [*range(1, 12), 0, 4, 7, 9]])
    x, edge_x, graph_x = (
        (generator.random((rows, len(features.columns))) < 0.2).astype(np.float32)
        if features
        else None
        for rows, features in (
            (12, spec.features),
            (15, spec.edge_features),
            (1, spec.graph_features),
        )
    )
    known = np.zeros((12, 1), np.float32) if spec.known_targets else None
    return Graph(np.empty((12, 0), np.float32) if x is None else x, edges, edge_x, graph_x, known)
