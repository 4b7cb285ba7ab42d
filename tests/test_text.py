"""Respelling, and the translation route with the bundled model."""

import json

import pytest

from trine.errors import InvalidInput
from trine.runtime.bundle import BUNDLED, Bundle
from trine.runtime.registry import Registry
from trine.text.job import Job
from trine.text.markup.reader import Source
from trine.text.routes import Router
from trine.text.schemas import TranslateOptions
from trine.text.sentence.spelling import GAP, respell
from trine.text.translator import Translator


@pytest.mark.parametrize(
    ("language", "text", "missing"),
    [
        ("de", "Änderungen, Öl, Ältere, Österreich, Ästhetik, Öffnen, SPÖ", "ÄÖ"),
        ("fr", "À Noël, Ça, Êtes-vous naïf, sœur, œuvre, maïs, canoë", "ÀÇÊëïœ"),
        ("ro", "Și Țara, Știu, Ăsta", "ȘȚĂ"),
    ],
)
def test_letters_outside_the_vocabulary_come_back(language, text, missing):
    assert respell(text.translate(dict.fromkeys(map(ord, missing), GAP)), language) == text


async def translate(client, text, source="en", target="de", **options):
    body = {"text": text, "source": source, "target": target, **options}
    reply = (await client.post("/v1/translate", json=body)).raise_for_status().json()
    assert reply["model"] == "everyday-en-de"
    return [each["text"] for each in reply["translations"]]


@pytest.mark.anyio
class TestRoute:
    @pytest.mark.parametrize("beams", [1, 4])
    async def test_both_directions(self, client, beams):
        assert await translate(client, "I am tired.", beams=beams) == ["Ich bin müde."]
        (english,) = await translate(client, "Das Haus ist klein.", "DE", "en-GB", beams=beams)
        assert english == "The house is small."

    async def test_whitespace_is_kept(self, client):
        first, second = await translate(client, ["I am tired.", "Tom is here."])
        (whole,) = await translate(client, "  I am tired.\r\n\r\n\tTom is here.  I am tired.\n")
        assert whole == f"  {first}\r\n\r\n\t{second}  {first}\n"

    async def test_texts_without_words_come_back_in_place(self, client):
        texts = ["", " ", "***", "I am tired.", "12-34", "🎉"]
        assert await translate(client, texts) == [*texts[:3], "Ich bin müde.", *texts[4:]]
        assert await translate(client, []) == []

    async def test_unspellable_words_come_through_once(self, client):
        words = ["👨‍👩‍👧", "東京", "{friend}", "🇩🇪"]
        (text,) = await translate(
            client, "Tom saw {} in {} and told {} that he is tired {}.".format(*words)
        )
        assert [text.count(word) for word in words] == [1, 1, 1, 1]
        assert "müde" in text

    async def test_a_long_sentence_is_translated_to_its_end(self, client):
        (text,) = await translate(client, "the dog is here, " * 150 + "and I am tired")
        assert "müde" in text[-60:]

    async def test_confidence_is_lower_for_nonsense(self, client):
        body = {"text": ["I am tired.", "Vexq plimth orb zug."], "source": "en", "target": "de"}
        sure, unsure = (await client.post("/v1/translate", json=body)).json()["translations"]
        assert 1 >= sure["confidence"] > unsure["confidence"] > 0

    async def test_capitals_are_translated_and_stay_capitals(self, client):
        (quiet,) = await translate(client, "The house is small.")
        assert await translate(client, "THE HOUSE IS SMALL.") == [quiet.upper()]
        (text,) = await translate(client, "MY iPhone IS OLD.")
        assert "iPhone" in text and text.endswith("ALT.")
        assert "MÜDE" in (await translate(client, "Tom is TIRED."))[0]

    async def test_tags_follow_their_words(self, client):
        page = '<!-- x --><p>I have <i>read</i> the <a href="/?a=1&amp;b">book</a>. &lt;b&gt;</p>'
        (text,) = await translate(client, page, format="html")
        assert text.startswith("<!-- x --><p>Ich ") and text.endswith(". &lt;b&gt;</p>")
        assert '<a href="/?a=1&amp;b">Buch</a> <i>gelesen</i>' in text

    async def test_markdown_keeps_its_structure(self, client):
        page = "# The [house]\n\n> - I am\n>   **tired**.\n\n    the dog\n\n[house]: /h\n"
        (text,) = await translate(client, page, format="markdown")
        assert (
            text == "# Das [Haus][house]\n\n> - Ich bin **müde**.\n\n    the dog\n\n[house]: /h\n"
        )

    async def test_the_glossary_gives_each_term(self, client):
        glossary = {"Red Fox": "Red Fox", "board": "Pinnwand", "red": "falsch"}
        (text,) = await translate(client, "I see Red Fox and the board.", glossary=glossary)
        assert text.startswith("Ich sehe Red Fox") and "Pinnwand" in text

    async def test_each_texts_language_is_detected(self, client):
        texts = ["I do not think that he will come today.", "Das ist ein sehr kleines Haus.", "7"]
        body = {"text": texts, "source": "auto", "target": "de"}
        found = (await client.post("/v1/translate", json=body)).json()["translations"]
        assert [each["source"] for each in found] == ["en", "de", "und"]
        assert [each["text"] for each in found] == [*await translate(client, texts[0]), *texts[1:]]
        body["text"] = "Este es un texto bastante largo que está escrito en español."
        reply = await client.post("/v1/translate", json=body)
        assert reply.status_code == 422 and "es, the language of text[0]" in reply.json()["detail"]

    async def test_streamed_sentences_join_to_the_translations(self, client):
        texts = [" I am tired. Tom is here.\n\n" * 5, "", "{n, plural, other {# dogs}}", "---"]
        body = {"text": texts, "source": "en", "target": "de", "stream": True}
        reply = await client.post("/v1/translate", json=body)
        assert reply.headers["content-type"].startswith("text/event-stream")
        *events, last = (each.split("\ndata: ") for each in reply.text.strip().split("\n\n"))
        joined = [""] * len(texts)
        for delta in (json.loads(data) for _, data in events):
            joined[delta["index"]] += delta["text"]
        assert len(events) > 10 and last[0] == "event: done"
        assert joined == [each["text"] for each in json.loads(last[1])["translations"]]
        assert joined == await translate(client, texts)


def test_rival_models_of_another_language_do_not_stop_detection(tmp_path):
    bundled = Bundle.read(BUNDLED / "everyday-en-de")
    spec = bundled.manifest.spec | {"directions": [{"source": "fr", "target": "de", "prefix": []}]}
    manifest = bundled.manifest.model_copy(update={"spec": spec})
    rivals = [Bundle(tmp_path / name, manifest) for name in ("one", "two")]
    router = Router(Registry(map(Translator, [bundled, *rivals])), {})

    def model_for(text):
        return Job(router, [Source.read(text)], TranslateOptions(source="auto", target="de")).model

    assert model_for("I do not think that he will come today.") == "everyday-en-de"
    with pytest.raises(InvalidInput, match="name one of: one, two"):
        model_for("Je ne pense pas qu'il viendra aujourd'hui.")
