"""A loaded translation model."""

from dataclasses import dataclass
from typing import Self

from trine.runtime.bundle import Bundle
from trine.runtime.model import Model
from trine.runtime.schemas import Example
from trine.runtime.sessions import Runtime
from trine.text.engine import Engine
from trine.text.loading import open_network, warm_engine
from trine.text.search import Sentence
from trine.text.spec import Direction, TranslatorSpec, language, tag
from trine.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Pair:
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"


class Translator(Model):
    queue: Engine

    def __init__(self, bundle: Bundle) -> None:
        """Cheap, so that a command can look at every translator and start the ones it needs."""
        super().__init__(bundle)
        self.spec = bundle.spec(TranslatorSpec)
        self.directions = {
            Pair(tag(each.source), tag(each.target)): each for each in self.spec.directions
        }
        self.bundle = bundle

    def start(self, runtime: Runtime) -> Self:
        self.tokenizer = Tokenizer.read(self.bundle.folder)
        network = open_network(self.bundle.folder, self.spec.architecture, runtime)
        self.device, self.precision = runtime.device, network.precision
        lanes = (
            [Sentence([self.spec.architecture.end_token], beams, longest_output=3)] * count
            for beams, count in ((1, 1), (2, 1), (2, 2 * runtime.workers))
        )
        self.queue = warm_engine(network, self.name, lanes)
        return self

    def example(self) -> Example:
        pair = next(iter(self.directions))
        body = {"model": self.name, "text": "Hello!", "source": pair.source, "target": pair.target}
        return Example(path="/v1/translate", body=dict(body))

    def direction(self, source: str, target: str) -> Direction | None:
        """The closest: `pt-br` if the model has it, and else `pt`."""
        sources, targets = ((tag(x), language(x)) for x in (source, target))
        pairs = (Pair(first, second) for second in targets for first in sources)
        return next((self.directions[pair] for pair in pairs if pair in self.directions), None)
