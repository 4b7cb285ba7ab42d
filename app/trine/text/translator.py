"""A translation model: texts in, sentences through the engine, texts out."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from trine.errors import InvalidInput, listing
from trine.runtime.bundle import Bundle
from trine.runtime.model import Example, Model
from trine.runtime.offload import offload
from trine.runtime.registry import Registry
from trine.runtime.sessions import Runtime
from trine.text.engine import Engine
from trine.text.schemas import TranslateReply, TranslateRequest, Translation
from trine.text.search import Hypothesis, Sentence
from trine.text.segmentation import segment
from trine.text.sessions import TransformerSessions
from trine.text.spec import MOST_POSITIONS, TOKENIZER, Direction, TranslatorSpec
from trine.text.tokenizer import Tokenizer

INLINE_CHARACTERS = 2_000  # about a millisecond of splitting and tokenising

Plan = list[str | Sentence]  # a text's pieces in order: kept as they are, or to be translated


def language(code: str) -> str:
    """`en-GB` and `en_US` are both `en`."""
    return re.split("[-_]", code.lower())[0]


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
        texts = request.texts
        small = sum(map(len, texts)) + 20 * len(texts) < INLINE_CHARACTERS
        plans = await offload(
            lambda: [self.plan(text, direction, request.beams) for text in texts], inline=small
        )
        sentences = [piece for plan in plans for piece in plan if isinstance(piece, Sentence)]
        results = iter(await self.queue.run(sentences))
        translations = await offload(
            lambda: [self.assemble(plan, results) for plan in plans], inline=small
        )
        return TranslateReply(model=self.name, translations=translations)

    def sentence(self, tokens: list[int], direction: Direction, beams: int) -> Sentence:
        framed = [*direction.prefix, *tokens, self.spec.architecture.end_token]
        return Sentence(framed, beams, longest_output=min(3 * len(tokens) + 16, MOST_POSITIONS))

    def plan(self, text: str, direction: Direction, beams: int) -> Plan:
        plan: Plan = []
        for piece in segment(text, language(direction.source)):
            tokens = self.tokenizer.encode(piece.text) if piece.translate else []
            if not tokens:
                plan.append(piece.text)
                continue
            for index, part in enumerate(self.tokenizer.parts(tokens, self.spec.longest_source)):
                if index and self.tokenizer.starts_word(part[0]):
                    plan.append(" ")
                plan.append(self.sentence(part, direction, beams))
        return plan

    def assemble(self, plan: Plan, results: Iterator[Hypothesis]) -> Translation:
        parts, lowest, warnings = [], 0.0, []
        for piece in plan:
            if isinstance(piece, str):
                parts.append(piece)
                continue
            result = next(results)
            parts.append(self.tokenizer.decode(result.tokens))
            lowest = min(lowest, result.score)
            if not result.complete:
                warnings.append("a sentence was stopped at its length limit")
        return Translation(
            text="".join(parts),
            confidence=round(math.exp(lowest), 4),
            warnings=list(dict.fromkeys(warnings)),
        )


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
