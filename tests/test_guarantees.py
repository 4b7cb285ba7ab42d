"""What holds with any model: the bundled one, and a random one whose output is nonsense."""

import asyncio
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.test_markup import PLACEHOLDERS
from trine.catalog import load_model
from trine.runtime.bundle import BUNDLED
from trine.runtime.registry import Registry
from trine.runtime.sessions import Runtime
from trine.text.job import Job
from trine.text.routes import Router
from trine.text.schemas import TranslateRequest
from trine.text.sentence import faults

WORDS = ["the", "dog", "runs", "small", "house", "CAT", "sleeps,", "bird."]
FOREIGN = ["Łukasz", "東京", "Привет", "‰", "m²"]


def translator(*folders):
    registry = Registry(load_model(folder, Runtime("cpu", 2)) for folder in folders)

    def translate(text, source="en", target="de", **options):
        request = TranslateRequest(text=text, source=source, target=target, **options)

        async def run():
            return await (await Job.of(Router(registry, {}), request)).run()

        return asyncio.run(run()).translations[0]

    yield translate
    for model in registry:
        model.close()


@pytest.fixture(scope="module", params=["bundled", "random"])
def translate(request, tiny_t5):
    bundled = request.param == "bundled"
    yield from translator(BUNDLED / "everyday-en-de" if bundled else tiny_t5[2].folder)


@pytest.fixture(scope="module")
def with_t5(t5_small):
    yield from translator(t5_small.folder, BUNDLED / "everyday-en-de")


@given(st.lists(st.sampled_from(WORDS * 6 + PLACEHOLDERS + FOREIGN), min_size=1, max_size=25))
def test_what_is_kept_comes_out_once_and_unchanged(translate, words):
    source = " ".join(words)
    text = translate(source).text
    for kept in set(words) - set(WORDS):
        assert text.count(kept) == source.count(kept)
    assert text.strip() and not re.search(r"[\ue000-\uf8ff\ufffc⁇]|<unk>|X\d", text)


@given(st.lists(st.sampled_from([*WORDS, "%s", "%d", "%f"]), max_size=12))
def test_placeholders_that_are_filled_by_position_keep_their_order(translate, words):
    source = " ".join(words)
    assert re.findall("%[sdf]", translate(source).text) == re.findall("%[sdf]", source)


def element(children):
    wrap = st.sampled_from(["<b>{}</b>", '<a href="?a&amp;b">{}</a>', "<i>{}</i>", "<p>{}</p>"])
    return st.builds(str.format, wrap, st.lists(children, max_size=4).map(" ".join))


LEAVES = st.sampled_from(
    [*WORDS * 3, "&lt;script&gt;", "&amp;", "<code>a dog</code>", "<br/>", "%s"]
)


@settings(max_examples=100)
@given(st.lists(st.recursive(LEAVES, element, max_leaves=8), max_size=6).map(" ".join))
def test_tags_stay_balanced_and_nested_and_escaped_text_stays_escaped(translate, page):
    def shape(node):
        words = node.text if node.tag == "code" else any(map(str.isalpha, "".join(node.itertext())))
        return node.tag, str(node.attrib), words, sorted(map(shape, node))

    text = translate(page, format="html").text
    before, after = (ElementTree.fromstring(f"<page>{each}</page>") for each in (page, text))
    assert shape(after) == shape(before)
    assert text.count("&lt;script&gt;") == page.count("&lt;script&gt;")


@given(st.text(min_size=1), st.sampled_from(["text", "html", "markdown"]))
def test_any_text_gives_a_bounded_translation(translate, text, format):
    assert 0 < len(translate(text, format=format).text) < 60 * len(text) + 100


def test_a_glossary_term_stays_text_in_a_page(translate):
    text = translate("<p>the dog</p>", format="html", glossary={"dog": "<img src=x>"}).text
    assert "&lt;img src=x>" in text and "<img" not in text


def test_a_loop_is_stopped_and_flagged(translate):
    looping = "Ja, " + "gut so " * 9
    assert faults.loops(0, looping) and not faults.loops(9, looping)
    assert faults.without_loops("Yes, fine.", looping) == "Ja, gut so"
    assert not faults.loops(0, "10000") and len(translate("ok " * 9).text) < 200


@pytest.mark.hub
class TestT5:
    def test_its_three_languages(self, with_t5):
        assert [with_t5("The house is wonderful.", target=x).text for x in ("de", "fr", "ro")] == [
            "Das Haus ist wunderbar.",
            "La maison est merveilleuse.",
            "Casa este minunată.",
        ]

    def test_letters_that_its_vocabulary_lacks_are_written(self, with_t5):
        assert with_t5("Save changes").text == "Änderungen speichern"
        assert "Öl" in with_t5("Oil is expensive.").text
        assert "œuvre" in with_t5("It is a work of art.", target="fr").text
        assert with_t5("And he left.", target="ro").text[0] in "ȘŞ"

    def test_the_sentence_is_translated_whole_around_placeholders(self, with_t5):
        result = with_t5("We have sent %1$d photos to {friend}.")
        assert re.fullmatch(r"Wir haben %1\$d Fotos an \{friend\} ge\w+\.", result.text)
        assert not result.warnings

    def test_a_repetitive_text_is_translated_to_its_end(self, with_t5):
        text = with_t5("a cat sings and " * 200 + "a giraffe waits").text
        assert "Giraffe" in text[-40:] and text.count("Katze") > 150

    def test_each_plural_form_is_inflected_for_its_numbers(self, with_t5):
        text = with_t5("{n, plural, one {I have # dog.} other {I have # dogs.}}", target="ro").text
        assert text == "{n, plural, one {Am # câine.} few {Am # câini.} other {Am # de câini.}}"

    def test_a_copy_is_flagged(self, with_t5):
        assert with_t5("Barack Obama").warnings == [faults.COPIED]

    def test_a_pair_with_no_model_goes_through_english(self, with_t5):
        result = with_t5("Das <b>Haus</b> ist klein, {name}.", "de", "fr", format="html")
        assert "La <b>maison" in result.text and "{name}" in result.text
        assert result.warnings[0].startswith("pivot: translated through English")


@pytest.mark.parametrize("number", ["4817", "1,234.56", "907", "20260107"])
def test_a_model_cannot_change_a_number(translate, number):
    text = translate(f"I paid {number} for {{count}} books.").text
    assert re.sub(r"\D", "", number) in re.sub(r"[., ]", "", text) and "{count}" in text


@pytest.mark.parametrize(
    ("source", "translation", "changed"),
    [
        ("It costs 1,250.50 at 7 pm.", "Es kostet um 19 Uhr 1.250,50.", set()),
        ("We saw 50 birds in 1999.", "Wir sahen 1999 fünfzig Vögel.", set()),
        ("Rooms 101, 102 and 55.", "Zimmer 101 102 und 56.", {"55"}),
        ("Call 4817.", "Ruf 48171 an.", {"4817"}),
    ],
)
def test_only_a_wrong_number_counts_as_changed(source, translation, changed):
    assert faults.changed_numbers(source, translation) == changed
