"""How one sentence's tokens are chosen, on plain lists. The engine supplies the scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

Fork = tuple[int, int]  # this beam's past becomes that beam's too


@dataclass(frozen=True, slots=True)
class Script:
    """What a language model reads, and who picks the tokens that follow."""

    prompt: list[int]
    choose: Callable[[Sequence[float]], int]  # from every token's log-probability
    bounded: bool = True  # or else `longest_output` is only an estimate, and `choose` must end it
    chosen: list[int] = field(default_factory=list)  # so that it can start again after a fault


@dataclass(frozen=True, slots=True)
class Sentence:
    tokens: list[int]  # with the prefix and the end token
    beams: int
    longest_output: int
    forbidden: int | None = None  # a token that may not be chosen
    stop_loops: bool = False
    script: Script | None = None  # for a language model, whose `tokens` are empty

    @property
    def length(self) -> int:
        """About how many positions it needs in a cache. A translation is as long as its source."""
        return len(self.script.prompt) + self.longest_output if self.script else len(self.tokens)


class Hypothesis(NamedTuple):
    score: float  # the mean log-probability of a token, the end token included
    tokens: list[int]  # without the end token
    complete: bool  # False if it ran into the length limit, or was stopped in a loop


class Search(Protocol):
    position: int  # how many tokens have been chosen
    latest: list[int]  # each beam's last token, which the decoder reads next
    top: int  # how many choices it needs for each beam
    result: Hypothesis | None

    def advance(self, choices: list[list[int]], log_probs: list[list[float]]) -> list[Fork]:
        """Choose the next tokens from each beam's likeliest ones."""


def is_looping(tokens: list[int]) -> bool:
    """Whether it ends in one phrase four times over. Looked at every fourth step, as it costs."""
    if len(tokens) % 4:
        return False
    periods = range(2, min(20, len(tokens) // 4) + 1)
    return any(
        tokens[-1] == tokens[-1 - size] and tokens[-4 * size :] == 4 * tokens[-size:]
        for size in periods
    )


def start_search(sentence: Sentence, start_token: int, end_token: int) -> Search:
    if sentence.script:
        return ScriptedSearch(sentence.script, sentence.longest_output, end_token)
    kind = GreedySearch if sentence.beams == 1 else BeamSearch
    return kind(sentence, start_token, end_token)


class ScriptedSearch:
    """Its rows hold every token, in the order of their ids. Only chosen tokens are scored."""

    def __init__(self, script: Script, limit: int, end_token: int) -> None:
        self.position, self.latest, self.top = 0, script.prompt[:1], 1
        self.result: Hypothesis | None = None
        self._script, self._limit, self._end = script, limit, end_token
        self._tokens: list[int] = []
        self._total = 0.0

    def advance(self, choices: list[list[int]], log_probs: list[list[float]]) -> list[Fork]:
        self.position += 1
        if self.position < len(self._script.prompt):
            self.latest[0] = self._script.prompt[self.position]
            return []
        if len(chosen := self._script.chosen) == len(self._tokens):
            chosen.append(self._script.choose(log_probs[0]))
        token = self.latest[0] = chosen[len(self._tokens)]
        self._total += float(log_probs[0][token])
        count, ended = len(self._tokens) + 1, token == self._end
        if not ended:
            self._tokens.append(token)
        if ended or (count == self._limit and self._script.bounded):
            self.result = Hypothesis(self._total / count, self._tokens, ended)
        return []


class GreedySearch:
    def __init__(self, sentence: Sentence, start_token: int, end_token: int) -> None:
        self.position, self.latest, self.top = 0, [start_token], 1
        self.result: Hypothesis | None = None
        self._limit, self._end = sentence.longest_output, end_token
        self._stop_loops = sentence.stop_loops
        self._tokens: list[int] = []
        self._total = 0.0

    def advance(self, choices: list[list[int]], log_probs: list[list[float]]) -> list[Fork]:
        token = self.latest[0] = choices[0][0]
        self.position += 1
        if self._stop_loops and is_looping(self._tokens):
            self._limit = self.position
        self._total += log_probs[0][0]
        if token != self._end:
            self._tokens.append(token)
        if token == self._end or self.position == self._limit:
            self.result = Hypothesis(self._total / self.position, self._tokens, token == self._end)
        return []


class BeamSearch:
    """Ranks finished hypotheses by Σ log p / length, and stops as `transformers` does: when there
    is one for each beam, and the best running one, at its present length, beats none of them."""

    def __init__(self, sentence: Sentence, start_token: int, end_token: int) -> None:
        self.position, self.latest = 0, [start_token] * sentence.beams
        self.top = sentence.beams + 1  # at most one of a beam's choices is the end token
        self.result: Hypothesis | None = None
        self._limit, self._end = sentence.longest_output, end_token
        self._stop_loops = sentence.stop_loops
        self._tokens: list[list[int]] = [[]]  # all beams start alike, so only one counts
        self._totals = [0.0]
        self._finished: list[Hypothesis] = []

    def advance(self, choices: list[list[int]], log_probs: list[list[float]]) -> list[Fork]:
        beams = len(self.latest)
        self.position += 1
        if self._stop_loops and all(map(is_looping, self._tokens)):
            self._limit = self.position
        candidates = [
            (total + log_prob, parent, token)
            for parent, total in enumerate(self._totals)
            for token, log_prob in zip(choices[parent][: self.top], log_probs[parent], strict=False)
        ]
        candidates.sort(reverse=True)
        for total, parent, token in candidates[:beams]:
            if token == self._end or self.position == self._limit:
                tokens = self._tokens[parent] + ([] if token == self._end else [token])
                self._finished.append(Hypothesis(total / self.position, tokens, token == self._end))
        self._finished = sorted(self._finished, reverse=True)[:beams]
        running = [candidate for candidate in candidates if candidate[2] != self._end][:beams]
        hopeless = (
            len(self._finished) == beams
            and running[0][0] / self.position <= self._finished[-1].score
        )
        if hopeless or self.position == self._limit:
            self.result = self._finished[0]
            return []
        return self._continue_with(running)

    def _continue_with(self, running: list[tuple[float, int, int]]) -> list[Fork]:
        """A parent's best child stays in its beam, so only further children need a copy."""
        unclaimed = {parent for _, parent, _ in running}
        spare = [beam for beam in range(len(running)) if beam not in unclaimed]
        pasts, forks = self._tokens, []
        self._tokens, self._totals = [[] for _ in running], [0.0] * len(running)
        for total, parent, token in running:
            beam = parent if parent in unclaimed else spare.pop()
            unclaimed.discard(parent)
            if beam != parent:
                forks.append((parent, beam))
            self._tokens[beam], self._totals[beam] = [*pasts[parent], token], total
            self.latest[beam] = token
        return forks
