"""Splitting, shielding and respelling, and the translation route."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trine.runtime.bundle import BUNDLED
from trine.text.segmentation import segment
from trine.text.shielding import shield
from trine.text.spelling import GAP, respell
from trine.text.tokenizer import Tokenizer

FRAGMENTS = ["Hi", "Dr.", "a", "X1", "3.50", "東京", "🎉", "é", '"', "(", ")", ".", "?", "。"]
texts = st.lists(st.sampled_from([*FRAGMENTS, " ", " ", "\n", "\r\n", "\t", "\xa0"])).map("".join)


@given(texts | st.text())
def test_pieces_join_to_the_text(text):
    pieces = list(segment(text, "en"))
    assert "".join(piece.text for piece in pieces) == text
    for sentence in (piece.text for piece in pieces if piece.translate):
        assert sentence == sentence.strip() and "\n" not in sentence


def test_abbreviations_and_numbers_end_no_sentence():
    text = "Ask Dr. Lee about file.Name now. It costs 2.75 euros. Why?"
    assert [piece.text for piece in segment(text, "en") if piece.translate] == [
        "Ask Dr. Lee about file.Name now.",
        "It costs 2.75 euros.",
        "Why?",
    ]


@given(texts)
def test_shielding_is_undone_exactly(text):
    shielded = shield(text, lambda part: all(each.isascii() or each.isspace() for each in part))
    assert shielded.text.replace("\xa0", "").isascii()
    assert shielded.restore(shielded.text) == text
    assert "".join(piece.text for piece in shielded.pieces()) == text


def test_a_lost_or_doubled_stand_in_is_noticed():
    shielded = shield("Hello 東京!", str.isascii)
    assert shielded.restore("X1, hallo!") == "東京, hallo!"
    assert shielded.restore("Hallo!") is None
    assert shielded.restore("X1 X1!") is None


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


def test_overlong_sentences_are_cut_after_clauses_and_lose_no_token():
    tokenizer = Tokenizer(BUNDLED / "everyday-en-de/tokenizer.model")
    tokens = tokenizer.encode("the dog runs to the house, " * 40 + "x" * 300)
    parts = tokenizer.parts(tokens, 30)
    assert [token for part in parts for token in part] == tokens
    assert max(map(len, parts)) <= 30
    assert tokenizer.decode(parts[0]).endswith("house,")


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
