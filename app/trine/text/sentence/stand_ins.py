"""What the model sees in place of each kept token, and finding it again in the translation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, count

import regex

from trine.text.markup.tokens import WORD_CHARACTER, Token
from trine.text.sentence.line import HOLE

NAMES = ("Tom", "John", "Bill", "Ken", "Jim", "Bob", "Jack", "Alice")
NUMBERS = ("25", "18", "13", "16", "45", "17", "35", "19")
CODE = regex.compile(r"\bX\d+")
TOUCHING = regex.compile(rf"(?<=\w)(?={HOLE.pattern})|(?<={HOLE.pattern})(?=\w|{HOLE.pattern})")


class Style(Enum):
    """Most models copy codes. Where one does not, it may copy a name or a number."""

    CODES = auto()
    NAMES = auto()
    NUMBERS = auto()


def _word(stand_in: str) -> regex.Pattern[str]:
    return regex.compile(rf"(?<!{WORD_CHARACTER}){regex.escape(stand_in)}(?!{WORD_CHARACTER})")


@dataclass(frozen=True)
class Masked:
    source: str  # with holes
    stand_ins: dict[str, str]  # by hole

    @classmethod
    def of(
        cls,
        source: str,
        holes: Mapping[str, list[Token]],
        style: Style,
        samples: Callable[[str], bool] | None,
    ) -> Masked:
        """With `samples`, a token's own words are preferred where that test accepts them."""
        chosen: dict[str, str] = {}
        for hole in HOLE.findall(source):
            taken = " ".join([source, *chosen.values()]).casefold()
            options = _options(holes[hole], style, samples)
            chosen[hole] = next(
                each
                for each in options
                if each.casefold() not in taken
                and not any(_word(other).search(each) for other in chosen.values())
            )
        return cls(source, chosen)

    @property
    def coded(self) -> bool:
        """Only then can a damaged translation be repaired: a lost name may leave a trace."""
        return all(map(CODE.fullmatch, self.stand_ins.values()))

    @property
    def text(self) -> str:
        spaced = TOUCHING.sub(" ", self.source) if self.stand_ins else self.source
        return HOLE.sub(lambda hole: self.stand_ins[hole[0]], spaced)

    def unmask(self, translation: str) -> tuple[str, int]:
        """The translation with holes, and how many stand-ins were lost, doubled or invented."""
        faults = 0
        for hole, stand_in in self.stand_ins.items():
            translation, copies = _word(stand_in).subn(hole, translation)
            faults += copies != 1
            if regex.search(rf"\w{hole}", self.source):  # it touched its neighbour, as in `%dpx`
                translation = regex.sub(rf"(?<=\w) {hole}", hole, translation)
            if regex.search(rf"{hole}\w", self.source):
                translation = regex.sub(rf"{hole} (?=\w)", hole, translation)
        return translation, faults + len(self._strays(translation))

    def repaired(self, translation: str) -> str:
        """Drop each surplus copy, and put what was lost as far along as it stood in the source."""
        for stray in self._strays(translation):
            translation = regex.sub(rf" ?\b{stray}\b", "", translation)
        for hole in self.stand_ins:
            before, found, after = translation.partition(hole)
            if found:
                translation = before + hole + regex.sub(f" ?{hole}", "", after)
                continue
            end = len(translation.rstrip(".!?:。 "))
            gaps = [0, *(at for at in range(end) if translation[at] == " "), end]
            share = self.source.index(hole) / max(1, len(self.source.rstrip(".!?:。 ")) - 1)
            at = min(gaps, key=lambda gap: abs(gap - share * end))
            translation = translation[:at] + (f" {hole}" if at else f"{hole} ") + translation[at:]
        return translation.strip()

    def _strays(self, translation: str) -> set[str]:
        if not self.stand_ins:
            return set()
        return set(CODE.findall(translation)) - set(CODE.findall(self.source))


def _options(
    tokens: list[Token], style: Style, samples: Callable[[str], bool] | None
) -> Iterator[str]:
    first = tokens[0]
    own = [first.sample] if samples and not tokens[1:] and samples(first.sample) else []
    if style is Style.NUMBERS or (samples and first.numeric):
        usual: tuple[str, ...] = NUMBERS
    else:
        usual = NAMES if style is Style.NAMES else ()
    return chain(filter(None, own), usual, (f"X{number}" for number in count(1)))
