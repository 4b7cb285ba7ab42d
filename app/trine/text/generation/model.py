"""A loaded language model."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from trine.runtime.bundle import Bundle
from trine.runtime.model import Model
from trine.runtime.offload import offload
from trine.runtime.schemas import Example
from trine.runtime.sessions import Runtime
from trine.text.engine import Engine
from trine.text.generation.schemas import GenerateRequest, TextScore
from trine.text.generation.vocabulary import Vocabulary, lines_of
from trine.text.generation.writing import Writing
from trine.text.job import INLINE_CHARACTERS
from trine.text.loading import open_network, warm_engine
from trine.text.search import Script, Sentence
from trine.text.spec import TOKENIZER, LanguageSpec


def windows(tokens: list[int], context: int) -> Iterator[Sentence]:
    """Each token but the first is scored once, after at least half a context of those before it."""
    done = 1
    while done < len(tokens):
        prompt = tokens[max(0, done - context // 2) : done]
        scored = tokens[done : done + context + 1 - len(prompt)]
        yield Sentence([], 1, len(scored), script=dictated(prompt, scored))
        done += len(scored)


def dictated(prompt: list[int], tokens: list[int]) -> Script:
    remaining = iter(tokens)
    return Script(prompt, lambda _: next(remaining))


class LanguageModel(Model):
    queue: Engine

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        super().__init__(bundle)
        self.spec = bundle.spec(LanguageSpec)
        self.vocabulary = Vocabulary((bundle.folder / TOKENIZER).read_bytes())
        network = open_network(bundle.folder, self.spec.architecture, runtime)
        self.device, self.precision = runtime.device, network.precision
        lanes = (self._windows([""] * count)[0] for count in (1, 2 * runtime.workers))
        self.queue = warm_engine(network, self.name, lanes)

    def example(self) -> Example:
        return Example(path="/v1/text/generate", body={"model": self.name, "prompt": "", "seed": 7})

    async def writing(self, request: GenerateRequest) -> Writing:
        return await offload(
            lambda: Writing(self.name, self.queue, self.vocabulary, self.spec.context, request),
            inline=len(request.prompt) < INLINE_CHARACTERS,
        )

    async def score(self, texts: Sequence[str]) -> list[TextScore]:
        small = sum(map(len, texts)) + 50 * len(texts) < INLINE_CHARACTERS
        parts, counts = await offload(lambda: self._windows(texts), inline=small)
        results = zip(parts, await self.queue.run(parts), strict=True)

        def summed(count: int) -> TextScore:
            own = [(part.longest_output, each.score) for part, each in islice(results, count)]
            tokens, total = sum(n for n, _ in own), sum(n * mean for n, mean in own)
            perplexity = math.exp(-total / tokens)
            return TextScore(perplexity=perplexity, log_probability=total, tokens=tokens)

        return await offload(lambda: [summed(count) for count in counts], inline=small)

    def _windows(self, texts: Sequence[str]) -> tuple[list[Sentence], list[int]]:
        """All texts' windows, and how many each text has."""
        parts, counts = list[Sentence](), list[int]()
        for text in texts:
            lines = self.vocabulary.framed(lines_of(text) or [""])
            own = [part for tokens in lines for part in windows(tokens, self.spec.context)]
            parts += own
            counts.append(len(own))
        return parts, counts


def perplexity(scores: Sequence[TextScore]) -> float:
    """Of all the texts together."""
    total = sum(each.log_probability for each in scores)
    return math.exp(-total / sum(each.tokens for each in scores))
