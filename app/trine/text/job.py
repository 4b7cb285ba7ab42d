"""Takes documents through their models, sentence by sentence, in batches."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from trine.runtime.offload import offload
from trine.text.markup.glossary import Glossary
from trine.text.markup.reader import Source
from trine.text.markup.tokens import Part, Unit, render, units
from trine.text.routes import AUTO, Leg, Route, Router
from trine.text.schemas import (
    Delta,
    TranslateOptions,
    TranslateReply,
    TranslateRequest,
    Translation,
)
from trine.text.search import Hypothesis, Sentence
from trine.text.segmentation import segment
from trine.text.sentence.plans import Plan, together
from trine.text.sentence.unit import translate_unit

INLINE_CHARACTERS = 1_000  # about a millisecond of splitting and tokenising
INLINE_SENTENCES = 4
BULK = 2_000  # sentences in a batch; they are sorted by length, so more is faster


@dataclass(frozen=True)
class Document:
    parts: list[Part]
    route: Route

    def translation(self) -> Translation:
        sentences = list(units(self.parts))
        warnings = [warning for each in sentences for warning in each.warnings]
        return Translation(
            text=render(self.parts),
            confidence=min((each.confidence for each in sentences), default=1.0),
            warnings=list(dict.fromkeys([*self.route.notes, *warnings])),
            source=self.route.source,
        )


class Job:
    """Making one reads its texts and finds their models, so every refusal comes first."""

    def __init__(
        self,
        router: Router,
        sources: Sequence[Source],
        options: TranslateOptions,
        *,
        one_language: bool = False,
    ) -> None:
        glossary = Glossary(options.glossary)
        texts = [source.protected(options.target, glossary) for source in sources]
        routes = router.routes(texts, options, one_language=one_language)
        self.documents = [
            Document(segment(tokens, route.source) if route.legs else [*tokens], route)
            for tokens, route in zip(texts, routes, strict=True)
        ]
        self.model = router.describe(routes, options)
        self._work = [(unit, each.route) for each in self.documents for unit in units(each.parts)]
        self.models = {leg.model for _, route in self._work for leg in route.legs}
        self.sentences = len(self._work)

    @classmethod
    async def of(
        cls, router: Router, request: TranslateRequest, kept_tags: frozenset[str] = frozenset()
    ) -> Job:
        def read() -> Job:
            sources = [Source.read(text, request.format) for text in texts]
            return cls(router, [each.keeping(kept_tags) for each in sources], request)

        texts = request.texts
        size = sum(map(len, texts)) + 50 * (len(texts) + len(request.glossary))
        return await offload(read, inline=size < INLINE_CHARACTERS and request.source != AUTO)

    async def complete(self) -> None:
        async with aclosing(self.progress(BULK, BULK)) as batches:
            async for _ in batches:
                pass

    async def run(self) -> TranslateReply:
        await self.complete()
        return await self.reply()

    async def reply(self) -> TranslateReply:
        translations = await offload(
            lambda: [document.translation() for document in self.documents],
            inline=sum(len(document.parts) + 1 for document in self.documents) < 100,
        )
        return TranslateReply(model=self.model, translations=translations)

    async def progress(self, first: int, largest: int) -> AsyncGenerator[int]:
        """Yield how many of the first sentences are done. Batches double from `first`."""
        running: deque[tuple[asyncio.Task[None], int]] = deque()
        start, size = 0, first
        try:
            while running or start < self.sentences:
                while len(running) < 2 and start < self.sentences:  # so the engine never runs dry
                    batch = self._work[start : start + size]
                    start, size = start + len(batch), min(largest, 2 * size)
                    running.append((asyncio.ensure_future(_translate(batch)), start))
                await running[0][0]
                yield running.popleft()[1]
        finally:
            for task, _ in running:
                task.cancel()

    async def deltas(self) -> AsyncGenerator[Delta]:
        """Each text's sentences in order. Joined, a text's deltas are its translation."""
        done = 0
        async with aclosing(self.progress(1, 32)) as batches:
            for index, parts, needed in self._stretches():
                while done < needed:
                    done = await anext(batches)
                yield Delta(index=index, text=render(parts))

    def _stretches(self) -> Iterator[tuple[int, list[Part], int]]:
        """A text's index, its parts up to a sentence's end, and the sentences that it waits for."""
        needed = 0
        for index, document in enumerate(self.documents):
            stretch: list[Part] = []
            for part in document.parts:
                stretch.append(part)
                if count := sum(1 for _ in units([part])):
                    yield index, stretch, (needed := needed + count)
                    stretch = []
            if stretch:
                yield index, stretch, needed


async def _translate(batch: list[tuple[Unit, Route]]) -> None:
    for leg_index in range(2):
        by_leg: dict[Leg, list[Unit]] = {}
        for unit, route in batch:
            for leg in route.legs[leg_index : leg_index + 1]:
                by_leg.setdefault(leg, []).append(unit)
        for leg, sentences in by_leg.items():
            plan = together(translate_unit(unit, leg.voice) for unit in sentences)
            results: list[Hypothesis] | None = None
            inline = len(sentences) <= INLINE_SENTENCES
            while asked := await offload(partial(_advance, plan, results), inline=inline):
                results = await leg.model.queue.run(asked)


def _advance(plan: Plan[list[None]], results: list[Hypothesis] | None) -> list[Sentence]:
    try:
        return next(plan) if results is None else plan.send(results)
    except StopIteration:
        return []
