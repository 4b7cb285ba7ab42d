"""Which models translate a text: its language, the pair's model, or two models through English."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from trine.errors import InvalidInput, listing
from trine.runtime.registry import Registry
from trine.text.detection import likeliest_languages
from trine.text.markup.tokens import Kind, Token
from trine.text.schemas import TranslateOptions
from trine.text.sentence.words import Voice
from trine.text.spec import Direction, language, tag
from trine.text.translator import Translator

AUTO, PIVOT = "auto", "en"
SURE, UNSURE = 0.9, 0.5
FEWEST_LETTERS = 25  # below this, a detector's certainty means little


@dataclass(frozen=True)
class Leg:
    model: Translator
    direction: tuple[str, str]
    beams: int

    @cached_property
    def voice(self) -> Voice:
        direction: Direction | None = self.model.direction(*self.direction)
        assert direction is not None
        return Voice(self.model.spec, self.model.tokenizer, direction, self.beams)


@dataclass(frozen=True)
class Route:
    source: str
    legs: tuple[Leg, ...]  # none for a text that is in the target language already
    notes: tuple[str, ...] = ()


class Router:
    def __init__(self, registry: Registry, configured: Mapping[str, str]) -> None:
        self._registry, self._configured = registry, configured

    def routes(
        self, texts: Sequence[list[Token]], options: TranslateOptions, *, one_language: bool
    ) -> list[Route]:
        if options.source != AUTO:
            return [self.route(options.source, options)] * len(texts)
        sources = {each.source for model in self._models(options) for each in model.directions}
        known = {each: route for each in sources if (route := self._find(each, options))}
        if not known:
            raise self._refusal("any language", options)
        target = language(options.target)
        known[target] = Route(target, ())
        samples = [_prose(tokens) for tokens in texts]
        if one_language:
            return [self._detected(" ".join(samples), known, options, "file")] * len(texts)
        return [
            self._detected(sample, known, options, f"text[{at}]")
            for at, sample in enumerate(samples)
        ]

    def route(self, source: str, options: TranslateOptions) -> Route:
        if route := self._find(source, options):
            return route
        raise self._refusal(source, options)

    def describe(self, routes: Sequence[Route], options: TranslateOptions) -> str:
        """The models that answer, joined by `+`."""
        if options.source != AUTO:
            routes = [self.route(options.source, options)]
        names = dict.fromkeys(leg.model.name for route in routes for leg in route.legs)
        return "+".join(names) or options.model or "none"

    def _detected(
        self, sample: str, known: dict[str, Route], options: TranslateOptions, place: str
    ) -> Route:
        letters = sum(map(str.isalpha, sample))
        if not letters:
            return Route("und", ())
        ranked = likeliest_languages(sample)
        best, certainty = ranked[0]
        foreign = sum(not each.isascii() for each in sample if each.isalpha()) > letters / 2
        if best not in known and (foreign or (certainty > SURE and letters >= FEWEST_LETTERS)):
            raise self._refusal(f"{best}, the language of {place},", options)
        possible = [(code, chance) for code, chance in ranked if code in known]
        if not possible:
            raise InvalidInput("source: no loaded model's language can be detected; name it")
        route = known[possible[0][0]]
        if possible[0][1] > UNSURE:
            return route
        doubt = f"language: taken to be {route.source}, on little evidence; name `source` if not"
        return Route(route.source, route.legs, (*route.notes, doubt))

    def _find(self, source: str, options: TranslateOptions) -> Route | None:
        if direct := self._leg(source, options.target, options):
            return Route(source, (direct,))
        if language(source) == language(options.target):
            return None
        first, second = self._leg(source, PIVOT, options), self._leg(PIVOT, options.target, options)
        if not first or not second:
            return None
        note = f"pivot: translated through English, by {first.model.name} and {second.model.name}"
        return Route(source, (first, second), (note,))

    def _models(self, options: TranslateOptions) -> list[Translator]:
        if options.model:
            return [self._registry.select(Translator, options.model)]
        return self._registry.all(Translator)

    def _leg(self, source: str, target: str, options: TranslateOptions) -> Leg | None:
        able = [model for model in self._models(options) if model.direction(source, target)]
        if not able:
            return None
        pairs = tag(f"{source}-{target}"), f"{language(source)}-{language(target)}"
        names = [self._configured[pair] for pair in pairs if pair in self._configured]
        chosen = [model for model in able if model.name in names[:1]] or preferred(able)
        model = self._registry.select(Translator, None, lambda each: each in chosen)
        return Leg(model, (source, target), options.beams)

    def _refusal(self, source: str, options: TranslateOptions) -> InvalidInput:
        pairs = sorted({str(pair) for model in self._models(options) for pair in model.directions})
        wanted = f"{source} to {options.target}"
        if options.model:
            return InvalidInput(
                f"{options.model} does not translate {wanted}; it has {listing(pairs)}"
            )
        return InvalidInput(
            f"no model translates {wanted}; loaded pairs: {listing(pairs)}. `trine pull` adds "
            "others, from google-t5/t5-small or Helsinki-NLP/opus-mt-SOURCE-TARGET"
        )


def preferred(able: list[Translator]) -> list[Translator]:
    """A pulled Marian model, else a pulled T5, else the bundled one.

    A model that a user trained answers only by name, unless it is alone for its pair.
    """
    for family in ("marian", "t5"):
        if pulled := [model for model in able if model.spec.family == family]:
            # One that is made for the pair beats one for many, and a smaller one is faster.
            return [
                min(pulled, key=lambda m: (len(m.directions), m.spec.architecture.width, m.name))
            ]
    return [model for model in able if model.bundled] or able


def _prose(tokens: Sequence[object]) -> str:
    return " ".join(
        token.text if token.kind is Kind.PROSE else _prose(token.branches or [])
        for token in tokens
        if isinstance(token, Token)
    )
