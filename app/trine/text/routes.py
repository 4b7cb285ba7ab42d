"""Which models translate a text: its language, the pair's model, or two models through English."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from trine.errors import InvalidInput, listing
from trine.runtime.registry import Registry
from trine.text.detection import likeliest_languages
from trine.text.markup.tokens import Kind, Token
from trine.text.schemas import TranslateOptions
from trine.text.sentence.words import Voice
from trine.text.spec import Direction, language, tag
from trine.text.translator import Translator

AUTO, PIVOT, NO_LANGUAGE = "auto", "en", "und"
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
        known = {each for each in sources if self._hops(each, options)}
        if not known:
            raise self._refusal("any language", options)
        target = language(options.target)
        known.add(target)

        @cache  # only detected languages get one, since choosing a model can be refused
        def route_from(source: str) -> Route:
            return (
                Route(source, ())
                if source in (target, NO_LANGUAGE)
                else self.route(source, options)
            )

        def detected(sample: str, place: str) -> Route:
            source, sure = self._detected(sample, known, options, place)
            route = route_from(source)
            doubt = f"language: taken to be {source}, on little evidence; name `source` if not"
            return route if sure else Route(source, route.legs, (*route.notes, doubt))

        samples = [_prose(tokens) for tokens in texts]
        if one_language:
            return [detected(" ".join(samples), "file")] * len(texts)
        return [detected(sample, f"text[{at}]") for at, sample in enumerate(samples)]

    def route(self, source: str, options: TranslateOptions) -> Route:
        if not (hops := self._hops(source, options)):
            raise self._refusal(source, options)
        legs = tuple(self._leg(*hop, options) for hop in hops)
        names = " and ".join(leg.model.name for leg in legs)
        notes = (f"pivot: translated through English, by {names}",) if legs[1:] else ()
        return Route(source, legs, notes)

    def describe(self, routes: Sequence[Route], options: TranslateOptions) -> str:
        """The models that answer, joined by `+`."""
        if options.source != AUTO:
            routes = [self.route(options.source, options)]
        names = dict.fromkeys(leg.model.name for route in routes for leg in route.legs)
        return "+".join(names) or options.model or "none"

    def _detected(
        self, sample: str, known: set[str], options: TranslateOptions, place: str
    ) -> tuple[str, bool]:
        """The likeliest known language, and whether there is evidence enough for it."""
        letters = sum(map(str.isalpha, sample))
        if not letters:
            return NO_LANGUAGE, True
        ranked = likeliest_languages(sample)
        best, certainty = ranked[0]
        foreign = sum(not each.isascii() for each in sample if each.isalpha()) > letters / 2
        if best not in known and (foreign or (certainty > SURE and letters >= FEWEST_LETTERS)):
            raise self._refusal(f"{best}, the language of {place},", options)
        possible = [(code, chance) for code, chance in ranked if code in known]
        if not possible:
            raise InvalidInput("source: no loaded model's language can be detected; name it")
        return possible[0][0], possible[0][1] > UNSURE

    def _hops(self, source: str, options: TranslateOptions) -> list[tuple[str, str]]:
        """The pair itself, or else two through English. Empty if no models have them."""
        ways = [[(source, options.target)]]
        if language(source) != language(options.target):
            ways.append([(source, PIVOT), (PIVOT, options.target)])
        return next((way for way in ways if all(self._able(*hop, options) for hop in way)), [])

    def _models(self, options: TranslateOptions) -> list[Translator]:
        if options.model:
            return [self._registry.select(Translator, options.model)]
        return self._registry.all(Translator)

    def _able(self, source: str, target: str, options: TranslateOptions) -> list[Translator]:
        return [model for model in self._models(options) if model.direction(source, target)]

    def _leg(self, source: str, target: str, options: TranslateOptions) -> Leg:
        able = self._able(source, target, options)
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
