"""One request's continuation, drawn token by token on the engine's thread."""

import asyncio
import codecs
from collections.abc import AsyncGenerator, Callable, Sequence

import numpy as np

from trine.runtime.arrays import Array
from trine.text.engine import Engine
from trine.text.generation.schemas import GenerateReply, GenerateRequest
from trine.text.generation.vocabulary import BREAK, Vocabulary
from trine.text.search import Script, Sentence


def draw(log_probs: Array, temperature: float, top_p: float, uniform: float) -> int:
    """From p ∝ exp(log p / T), cut to its likeliest `top_p` (Holtzman et al. 2020)."""
    if temperature < 1e-4:
        return int(log_probs.argmax())
    weights = np.exp((log_probs - log_probs.max()) / np.float64(temperature))
    if top_p < 1:
        falling = np.sort(weights)[::-1]
        totals = falling.cumsum()
        weights[weights < falling[totals.searchsorted(top_p * totals[-1])]] = 0
    totals = weights.cumsum()
    return int(totals.searchsorted(uniform * totals[-1], side="right"))


class Writing:
    def __init__(
        self,
        model: str,
        engine: Engine,
        vocabulary: Vocabulary,
        context: int,
        request: GenerateRequest,
    ) -> None:
        self._model, self._engine, self._request = model, engine, request
        self._vocabulary, self._context = vocabulary, context
        self._seed = request.drawn_seed()
        self._generator = np.random.default_rng(self._seed)
        line = BREAK.split(request.prompt)[-1]
        self._tokens = vocabulary.framed([line.strip()])[0][:-1]
        self._given = len(self._tokens)
        self._at_word_start = not line or line[-1].isspace()
        self._utf8 = codecs.getincrementaldecoder("utf-8")("ignore")
        self._text = ""

    async def complete(self, heard: Callable[[str], object] = len) -> None:
        """When the context is full, the model goes on from its second half."""
        tokens = self._tokens
        while tokens[-1] != self._vocabulary.end and (left := self._left()):
            prompt = tokens[:] if len(tokens) <= self._context else tokens[-(self._context // 2) :]
            script = Script(prompt, lambda log_probs: self._choose(log_probs, heard))
            count = min(left, self._context + 1 - len(prompt))
            await self._engine.run([Sentence([], 1, count, script=script)])

    async def pieces(self) -> AsyncGenerator[str]:
        loop, waiting = asyncio.get_running_loop(), asyncio.Queue[str]()
        work = asyncio.ensure_future(
            self.complete(lambda piece: loop.call_soon_threadsafe(waiting.put_nowait, piece))
        )
        work.add_done_callback(lambda _: waiting.put_nowait(""))
        try:
            while piece := await waiting.get():
                yield piece
            await work
        finally:
            work.cancel()

    def reply(self) -> GenerateReply:
        ended = self._tokens[-1] == self._vocabulary.end
        return GenerateReply(
            model=self._model,
            text=self._text,
            seed=self._seed,
            stopped="end" if ended else "max_tokens",
        )

    def _left(self) -> int:
        return self._request.max_tokens - (len(self._tokens) - self._given)

    def _choose(self, log_probs: Sequence[float], heard: Callable[[str], object]) -> int:
        vocabulary, request = self._vocabulary, self._request
        # A token holds the space before it, so a prompt's last space calls for a new word.
        opening = self._at_word_start and len(self._tokens) == self._given
        allowed = vocabulary.word_starts if opening else vocabulary.writable
        possible = np.where(allowed, log_probs[: vocabulary.size], -np.inf)
        token = draw(possible, request.temperature, request.top_p, self._generator.random())
        self._tokens.append(token)
        if piece := self._utf8.decode(vocabulary.spellings[token][opening:]):
            self._text += piece
            heard(piece)
        return token
