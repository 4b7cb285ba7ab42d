"""Files in, and the same files out."""

import json
import re
import shutil
from pathlib import Path

import polib
import pytest
import yaml
from typer.testing import CliRunner

from trine.cli import app as cli
from trine.errors import InvalidInput
from trine.text.files import command
from trine.text.files.glossaries import read_glossary
from trine.text.files.translation import READERS
from trine.text.files.work import File, Order
from trine.text.markup.glossary import Glossary
from trine.text.markup.tokens import Kind, Token, render

EXAMPLES = Path(__file__).parents[1] / "examples/locales"
NAMES = sorted(path.name for path in EXAMPLES.iterdir() if path.suffix not in (".csv", ".md"))
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">
<file id="f"><unit id="u"><segment><source>a <pc id="1">b</pc></source></segment></unit></file>
</xliff>"""


def capitalised(name, text, existing=None, target="de", source="en"):
    """Put the prose in capitals instead of translating it, so that the result is known."""
    content = text if isinstance(text, bytes) else text.encode()
    before = existing and File("old", existing.encode())
    work = READERS[Path(name).suffix](Order(File(name, content), before, source, target))
    for entry in work.entries:
        tokens = entry.source.protected(target, Glossary({}))
        loud = (
            Token(Kind.PROSE, each.text.upper(), each.escape) if each.kind is Kind.PROSE else each
            for each in tokens
        )
        entry.store(render(loud))
    return File(name, work.write()).text, work


def example(name):
    """Without what a translation leaves out."""
    return re.sub(r'.*translatable="false".*\n', "", (EXAMPLES / name).read_text())


@pytest.mark.parametrize("name", NAMES)
def test_only_the_messages_change(name):
    text, _ = capitalised(name, example(name))
    assert "MY HOUSE" in text and "OPEN THE DOOR" in text
    if name.startswith("messages"):  # these gain lines
        lines = iter(text.splitlines())
        unchanged = (x for x in example(name).splitlines() if not re.search("msgstr|<file|Type", x))
        assert all(line in lines for line in unchanged)
    else:
        assert text.lower() == example(name).lower().replace("\nen:", "\nde:")
    for kept in re.findall(
        r"The garden|Red Fox|@string/title|%\(count\)d|{{name}}|%@", example(name)
    ):
        assert text.count(kept) >= example(name).count(kept)


@pytest.mark.parametrize("name", NAMES)
def test_an_existing_translation_keeps_its_edits_and_gains_what_it_lacks(name):
    whole, _ = capitalised(name, example(name))
    without = r"|".join(
        [
            r'(?m)^.*"?open"?( =|:|">O).*\n',
            r' *<trans-unit id="open">(?s:.*?)</trans-unit>\n',
            r"#: app.py:7(?s:.*?)\n\n",
            r"^2\n(?s:.*?)\n\n",
        ]
    )
    earlier, _ = capitalised(name, re.sub(without, "", example(name)))
    text, work = capitalised(name, example(name), earlier.replace("MY HOUSE", "Daheim"))
    assert len(work.entries) == 1 and work.kept >= 2 and not work.changed
    assert text == whole.replace("MY HOUSE", "Daheim")


@pytest.mark.parametrize("name", NAMES)
def test_files_as_windows_saves_them(name):
    clean, _ = capitalised(name, example(name))
    saved = "\ufeff" + example(name).replace("\n", "\r\n")
    assert capitalised(name, saved)[0] == clean.replace("\n", "\r\n")


@pytest.mark.parametrize("name", ["messages.pot", "messages.xlf"])
def test_a_changed_source_keeps_its_translation_and_is_flagged(name):
    earlier, _ = capitalised(name, example(name))
    text, work = capitalised(name, example(name).replace("the door", "the big door"), earlier)
    assert (list(work.changed.values()), work.entries) == (["OPEN THE DOOR"], [])
    assert re.search("fuzzy|needs-review", text) and "Open the big door" in text


def test_plurals_get_the_targets_forms():
    def forms(name, target):
        text, work = capitalised(name, example(name), target=target)
        return text, [each.source.count for each in work.entries if "dog" in each.key]

    text, counts = forms("messages.pot", "ro")
    assert counts == [1, 5, 20] and "nplurals=3" in polib.pofile(text).metadata["Plural-Forms"]
    text, counts = forms("en.json", "ru")
    assert list(json.loads(text))[2:6] == ["dog_one", "dog_few", "dog_many", "dog_other"]
    assert counts == [1, 22, 5, None]
    assert list(yaml.safe_load(forms("en.yml", "ja")[0])["ja"]["dogs"]) == ["other"]
    assert re.findall(r'quantity="(\w+)"', forms("strings.xml", "ro")[0]) == ["one", "few", "other"]


@pytest.mark.parametrize(
    ("source", "target", "given", "expected"),
    [
        ("en", "de", "one two other", "one two other"),
        ("en", "ru", "one two other", "one two other"),
        ("auto", "de", "one two other", "one two other"),
        ("sl", "de", "one two few other", "one other"),
        ("auto", "de", "one few many other", "one other"),
        ("ja", "ro", "zero one other", "zero one few other"),
    ],
)
def test_only_the_sources_own_forms_make_a_plural(source, target, given, expected):
    tree = {f"reason_{form}": "a" for form in given.split()}
    text, _ = capitalised("a.json", json.dumps(tree), target=target, source=source)
    assert list(json.loads(text)) == [f"reason_{form}" for form in expected.split()]


@pytest.mark.parametrize("existing", [None, "<resources>\n</resources>\n"])
def test_androids_untranslatable_strings_are_left_out(existing):
    fixed = '  <string name="{}" translatable="false">x</string>\n'.format
    source = f'<resources>\n{fixed("a")}  <string name="b">b</string>\n{fixed("c")}</resources>\n'
    text, _ = capitalised("a.xml", source, existing)
    assert text == '<resources>\n  <string name="b">B</string>\n</resources>\n'


def test_dialects_of_the_formats():
    assert '<target>A <pc id="1">B</pc></target>' in capitalised("a.xliff", XLIFF_2)[0]
    assert capitalised("a.strings", 'a = "é \\"b\\"";'.encode("utf-16"))[0] == 'a = "É \\"B\\"";'
    arb = {"@@locale": "en", "a": "b", "@a": {"description": "c"}}
    assert json.loads(capitalised("a.arb", json.dumps(arb))[0]) == arb | {
        "@@locale": "de",
        "a": "B",
    }
    text, _ = capitalised("a.yml", "a: &x b\nc: *x\nd: &y\n  e: no\nf:\n  <<: *y\ng: :key\n")
    assert text == 'a: &x B\nc: *x\nd: &y\n  e: "NO"\nf:\n  <<: *y\ng: :key\n'
    entity = '<!DOCTYPE resources [<!ENTITY app "x">]><resources><string>a &app; &amp;</string>'
    assert "<string>A &app; &amp;</string>" in capitalised("a.xml", entity + "</resources>")[0]


def test_an_upload_opens_no_other_file(tmp_path):
    (secret := tmp_path / "secret").write_text('msgid "secret words"\nmsgstr ""\n')
    with pytest.raises(InvalidInput, match="line 1"):
        capitalised("a.po", str(secret))
    entity = f'<!DOCTYPE resources [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'
    text, _ = capitalised("a.xml", f"{entity}<resources><string>a &e;</string></resources>")
    assert "words" not in text.lower()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"a": "b",\n"c"}', "line 2"),
        ("a.json", '{"a": "b", "a": "c"}', "repeats the key a"),
        ("a.yml", "a: b\n c: d", "line 2"),
        ("a.po", 'msgid "a"\nmsgstr "b', "line 2"),
        ("a.xml", "<layout/>", "<layout>"),
        ("a.xlf", "<xliff>\n<file>", "line 2"),
        ("a.strings", '"a" = "b";\n"c" = "d"', "line 2"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\na\n\n2\n00:03 -> 4\nb", "after number 1"),
        ("a.txt", "é".encode("latin-1") * 5, "UTF-8"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(name, content, cause):
    with pytest.raises(InvalidInput, match=f"{name}.*{cause}"):
        capitalised(name, content)


@pytest.mark.parametrize(
    "text",
    ["a,b\n", "a\tb", "\ufeffMy terms\r\n\r\nGerman;English;Note\r\nb;a;c\r\n;;\r\n", '{"a": "b"}'],
)
def test_glossaries_as_people_save_them(text):
    assert read_glossary(File("terms", text.encode()), "en", "de") == {"a": "b"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("/a/en.json", "/a/de.json"),
        ("/a/app_en.arb", "/a/app_de.arb"),
        ("/a/en/garden.json", "/a/de/garden.json"),
        ("/a/values/strings.xml", "/a/values-de/strings.xml"),
        ("/a/en.lproj/A.strings", "/a/de.lproj/A.strings"),
        ("/a/messages.pot", "/a/de.po"),
        ("/a/garden.md", "/a/garden.de.md"),
    ],
)
def test_the_output_goes_where_its_ecosystem_looks(given, expected):
    assert command.default_output(Path(given), "en", "de") == Path(expected)


@pytest.mark.parametrize(
    ("target", "bcp_47", "android"),
    [
        ("pt-br", "pt-BR", "pt-rBR"),
        ("zh-hans", "zh-Hans", "b+zh+Hans"),
        ("es-419", "es-419", "b+es+419"),
        ("sr-latn-rs", "sr-Latn-RS", "b+sr+Latn+RS"),
    ],
)
def test_regions_and_scripts_are_spelt_as_each_ecosystem_does(target, bcp_47, android):
    posix = bcp_47.replace("-", "_")
    for name, text, expected in (
        ("a.arb", '{"@@locale": "en"}', f'"{posix}"'),
        ("a.pot", example("messages.pot"), f"Language: {posix}"),
        ("a.yml", "en:\n  a: b\n", f"{bcp_47}:"),
        ("a.xliff", XLIFF_2, f'trgLang="{bcp_47}"'),
    ):
        assert expected in capitalised(name, text, target=target)[0]
    assert command.default_output(Path("app_en.arb"), "en", target).name == f"app_{posix}.arb"
    folder = command.default_output(Path("values/strings.xml"), "en", target).parent
    assert folder.name == f"values-{android}"


class TestCommand:
    @pytest.fixture
    def run(self, tmp_path, monkeypatch):
        monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "locales"))
        usual = "--source en --target de --offline --models none"
        return lambda words: CliRunner().invoke(cli, f"translate {words} {usual}")

    def test_it_translates_and_then_keeps_edits(self, run):
        assert "7 translated by everyday-en-de" in run("en.json --glossary glossary.csv").stdout
        tree = json.loads((out := Path("de.json")).read_text())
        assert tree["title"] == "Mein Haus" and "Pforte" in tree["menu"]["open"]
        out.write_text(json.dumps({"title": "Daheim", "mine": "bleibt"}))
        assert "6 translated by everyday-en-de, 1 kept" in run("en.json").stdout
        tree = json.loads(out.read_text())
        assert (tree["title"], tree["mine"], tree["days"][1]) == ("Daheim", "bleibt", "Dienstag")

    @pytest.mark.parametrize(
        ("suffix", "frame", "new"),
        [
            ("json", '{"a":   "b"%s}', ', "limit": 7'),
            ("yml", "a:   b\n%s", "limit: 7\n"),
            ("strings", '"a" = "b";%s', '"limit" = "";'),
            (
                "xml",
                "<resources><string name='a'>b</string>%s</resources>",
                '<string name="limit">@string/a</string>',
            ),
        ],
    )
    def test_a_rerun_adds_keys_that_need_no_translation(self, run, suffix, frame, new):
        source, out = Path(f"a.en.{suffix}"), Path(f"a.de.{suffix}")
        for file in (source, out):
            file.write_text(frame % "")
        assert run(source).exit_code == 0 and out.read_text() == frame % ""
        source.write_text(frame % new)
        assert run(source).exit_code == 0 and "limit" in out.read_text()

    def test_no_failure_costs_a_file(self, run, monkeypatch):
        Path("a.md").write_text("I am tired.\n\nTom is here.\n")
        Path("a.de.md").write_text("Meine Worte.\n")
        Path("de.json").write_text("{broken")
        Path("de.yml").write_text("de:\n  title: Daheim\n")
        files = {path: path.read_bytes() for path in Path().iterdir()}
        assert "has 1 passages" in str(run("a.md").exception)
        assert "de.json: is not valid JSON" in str(run("en.json").exception)
        assert "would be lost" in str(run("en.json --out en.json").exception)
        monkeypatch.setattr("os.fsync", lambda _: 1 / 0)
        assert isinstance(run("en.yml").exception, ZeroDivisionError)
        assert {path: path.read_bytes() for path in Path().iterdir()} == files


@pytest.mark.anyio
async def test_the_upload_route(client):
    async def post(files, **fields):
        data = {"source": "en", "target": "de", **fields}
        return await client.post("/v1/translate/file", files=files, data=data)

    files = {"file": ("en.yml", example("en.yml"))}
    reply = await post(files, glossary='{"door": "Pforte"}')
    assert yaml.safe_load(reply.content)["de"]["title"] == "Mein Haus" and "Pforte" in reply.text
    files["existing"] = "de.yml", "de:\n  title: Daheim\n  menu: weg\n"
    report = (await post(files, report="true", source="auto")).json()
    assert "Daheim" in report["content"] and report["review"][0]["key"] == "menu"
    for reply, cause in (
        (await post({"file": ("a.docx", "x")}), ".srt"),
        (await post({"other": ("a", "x")}), "file: Field required"),
        (await post(files, target="xx"), "xx"),
        (await client.post("/v1/translate/file", json={}), "multipart"),
    ):
        assert reply.status_code == 422 and cause in reply.json()["detail"]
