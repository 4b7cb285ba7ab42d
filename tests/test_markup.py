"""Reading texts into tokens and sentences, with no model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from trine.text.markup.glossary import Glossary
from trine.text.markup.reader import Source
from trine.text.markup.tokens import Kind, render, units
from trine.text.segmentation import LONGEST_SENTENCE, segment

PLACEHOLDERS = [
    *("%s", "%d", "%1$s", "%-5.2f", "%lld", "%@", "%(name)s", "%1", "%%", "%<n>d", "%USER%"),
    *("{}", "{0}", "{name!r:>10}", "{{user.name}}", "{{{ raw }}}", "{n, number, percent}"),
    *("$var", "${a.b}", "$t(the.key)", "%{x}", "#{y}", ":attribute", "\\(name)", "<%= x %>"),
    *("https://a.example/red-house?x=1&y=(2)", "www.example.org/a", "me+you@example.org"),
    *("`make all`", "--dry-run", "/usr/bin/env", "snake_case", "notes.txt", "print()", "iPhone"),
    *("🎉", "👨‍👩‍👧", "🇩🇪", "👍🏽", "1️⃣"),
]
WORDS = ["the", "Dog", "runs", "Dr.", "3.50", "東京", "é", '"', "(", ".", "?", "。", "{", "}"]
SPACES = [" ", " ", " ", "\n", "\r\n", "\t", "\xa0", "\n\n"]
HTML = ["<b>", "</b>", "<a href='x>y'>", "</a>", "<p>", "</p>", "<br>", "<code>", "</code>"]
HTML += ["<!-- c -->", "<script>", "</script>", "&amp;", "&lt;", "<![x]>", "<img/>"]
MARKDOWN = ["*", "**", "_", "[", "]", "](a b)", "](u)", "`", "# ", "> ", "- ", "1. ", "|", "\\*"]
MARKDOWN += ["|-|-|", "```", "    ", "<b>", "</b>", "<div>", "![", "<http://a.b>", "\\|", "  \n"]


def texts(*extra):
    return st.lists(st.sampled_from([*WORDS, *WORDS, *SPACES, *extra])).map("".join)


def read(text, format="text", target="de", glossary=None):
    return segment(Source.read(text, format).protected(target, Glossary(glossary or {})), "en")


def sentences(*arguments, **options):
    return [render([unit]) for unit in units(read(*arguments, **options))]


@settings(max_examples=300)
@given(texts(*PLACEHOLDERS, *HTML) | st.text())
def test_plain_text_is_written_back_exactly(text):
    assert render(read(text)) == text


@settings(max_examples=300)
@given(texts(*HTML))
def test_html_is_written_back_exactly(text):
    assert render(read(text, "html")) == text


@settings(max_examples=500)
@given(texts(*MARKDOWN))
def test_markdown_is_written_back_to_the_same_page(text):
    parser = MarkdownIt("commonmark").enable("table")
    assert parser.render(render(read(text, "markdown"))) == parser.render(text)


@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
def test_a_placeholder_is_one_token_of_its_sentence(placeholder):
    (unit,) = read(f"Send {placeholder} to me, or {placeholder}.")
    assert [token.text for token in unit.tokens if token.kind is not Kind.PROSE] == [
        placeholder
    ] * 2


@pytest.mark.parametrize(
    "text", ["50% off, 20%ige", "It costs $25 or $5 million", "Come at 5 p.m. and/or 6:30", "a < b"]
)
def test_prose_is_not_mistaken_for_placeholders(text):
    assert {token.kind for unit in units(read(text)) for token in unit.tokens} == {Kind.PROSE}


def test_sentences_end_where_a_reader_would_end_them():
    text = "- Ask Dr. Lee about %s. It costs 2.75 euros! 🎉 Why…\nNext"
    assert sentences(text) == ["Ask Dr. Lee about %s.", "It costs 2.75 euros!", "Why", "Next"]


def test_an_endless_sentence_is_cut_between_words():
    found = sentences("a dog runs and " * 2000)
    assert max(map(len, found)) <= LONGEST_SENTENCE
    assert " ".join(found).split() == ["a", "dog", "runs", "and"] * 2000


def test_only_prose_of_a_page_is_in_sentences():
    page = (
        "<title>Home</title><style>a {b: c}</style><p><b>One\n two. Three</b> four<pre>no</pre>"
        '<div translate="no"><div>no</div>no</div><a href="#">Five</a><p>Use <code>no</code>'
    )
    found = ["Home", "One\n two.", "Three</b> four", "Five", "Use <code>no</code>"]
    assert sentences(page, "html") == found


def test_only_prose_of_markdown_is_in_sentences():
    page = "---\na: no\n---\n# One\n\n> Two\n> three\n\n```\nno\n```\n- [x] Four\n\n|Five|\n|-|\n"
    assert sentences(page, "markdown") == ["One", "Two\n> three", "Four", "Five"]


@pytest.mark.parametrize("format", ["text", "html", "markdown"])
def test_icu_branches_are_sentences_and_gain_the_targets_forms(format):
    text = "See {n, plural, =0 {none} other {<b>#</b> of {g, select, a {his} other {its}}}}"
    assert render(read(text, format)) == text
    assert {"none", "his", "its"} < set(sentences(text, format))
    assert render(read("{n, plural, one {a} other {b}}", format, target="ro")) == (
        "{n, plural, one {a} few {b} other {b}}"
    )


def test_the_glossary_takes_whole_words_longest_first():
    glossary = {"sign": "X", "sign in": "anmelden", "Apple": "Apple", "C++": "C++", "猫": "cat"}
    (unit,) = read("Sign in to design an apple, Apple in C++ 黒猫", glossary=glossary)
    kept = [token.text for token in unit.tokens if token.kind is Kind.KEPT]
    assert kept == ["Anmelden", "Apple", "C++", "cat"]
