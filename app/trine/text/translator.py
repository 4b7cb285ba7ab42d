"""A loaded translation model, and which one answers for a language pair."""

from collections.abc import Mapping
from dataclasses import dataclass

from trine.errors import InvalidInput, listing
from trine.runtime.bundle import Bundle
from trine.runtime.model import Example, Model
from trine.runtime.registry import Registry
from trine.runtime.sessions import Runtime
from trine.text.engine import Engine
from trine.text.job import TranslationJob
from trine.text.schemas import TranslateReply, TranslateRequest
from trine.text.search import Sentence
from trine.text.sessions import TransformerSessions
from trine.text.spec import TOKENIZER, Direction, TranslatorSpec, language
from trine.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Pair:
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"


class Translator(Model):
    queue: Engine

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec = bundle.spec(TranslatorSpec)
        self.directions = {Pair(each.source, each.target): each for each in self.spec.directions}
        self.tokenizer = Tokenizer(bundle.folder / TOKENIZER)
        sessions = TransformerSessions(bundle.folder, self.spec.architecture, runtime)
        self.device, self.precision = sessions.device, sessions.precision
        self.queue = Engine(sessions, runtime.workers)
        warm_up = Sentence(self.spec.directions[0].prefix, beams=2, longest_output=3)
        for count in (1, 2 * runtime.workers):  # both lanes
            self.queue.submit([warm_up] * count).result()

    def example(self) -> Example:
        pair = next(iter(self.directions))
        body = {"model": self.name, "text": "Hello!", "source": pair.source, "target": pair.target}
        return Example(path="/v1/translate", body=dict(body))

    def direction(self, source: str, target: str) -> Direction | None:
        exact, general = Pair(source, target), Pair(language(source), language(target))
        return self.directions.get(exact) or self.directions.get(general)

    async def translate(self, request: TranslateRequest) -> TranslateReply:
        direction = self.direction(request.source, request.target)
        if direction is None:
            raise InvalidInput(
                f"{self.name} does not translate {request.source} to {request.target}; "
                f"it has {listing(self.directions)}"
            )
        job = TranslationJob(self.spec, self.tokenizer, self.queue, direction, request.beams)
        return TranslateReply(model=self.name, translations=await job.translate(request.texts))


def choose_translator(
    registry: Registry, request: TranslateRequest, configured: Mapping[str, str]
) -> Translator:
    """The named model, else the pair's configured one, else a pulled T5, else the bundled one.

    A model that a user trained answers only by name, unless it is alone for its pair.
    """
    general = Pair(language(request.source), language(request.target))
    name = request.model or configured.get(f"{request.source}-{request.target}")
    if name := name or configured.get(str(general)):
        return registry.select(Translator, name)
    translators = registry.all(Translator)
    able = [model for model in translators if model.direction(request.source, request.target)]
    if not able:
        pairs = sorted({str(pair) for model in translators for pair in model.directions})
        raise InvalidInput(
            f"no model translates {request.source} to {request.target}; loaded pairs: "
            f"{listing(pairs)}. `trine pull google-t5/t5-small` adds en-de, en-fr and en-ro"
        )
    if pulled := [model for model in able if model.spec.family == "t5"]:
        return min(pulled, key=lambda model: (model.spec.architecture.width, model.name))
    choices = [model for model in able if model.bundled] or able
    return registry.select(Translator, None, lambda model: model in choices)
