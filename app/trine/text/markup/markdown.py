"""CommonMark, with tables and strikethrough, as tokens that are slices of the source."""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token as Node

from trine.text.markup import html as html_markup
from trine.text.markup.dialect import Dialect, entity_spellings
from trine.text.markup.tokens import LETTER, Kind, Token

FRONT_MATTER = re.compile(r"(?s)(---|\+\+\+) *\r?\n?(?<=[\r\n])[\w#\"'].*?[\r\n]\1 *(?![^\r\n])")
# Task boxes, alerts, footnote labels and heading ids.
FIXED = r"^\[(?:[ xX]|![A-Z]+)\]|^\[\^[^\]\s]{1,50}\]:|\{#[\w-]{1,100}\}$"
KEPT = r"\[\^[^\]\s]{1,50}\]|\\[!-/:-@\[-`{-~]|[*_`\[\]<>|~\\]++"
SYNTAX = re.compile(r"[*_`\[\]<|~\\]|&(?=#?\w+;)|^[#>+-](?= )")
LINE_END = re.compile(r"\r\n?|\n")
LIST_NUMBER = re.compile(r"^(\d+)(?=[.)] )")
IN_HTML = "html"  # names prose within a block of HTML, where Markdown has no meaning

Rule = Callable[[StateInline, bool], bool]


def dialect(document: str) -> Dialect:
    spellings = entity_spellings(document)

    def escape(text: str) -> str:  # the source's own marks are kept, so these are the model's
        text = LIST_NUMBER.sub(r"\1\\", SYNTAX.sub(r"\\\g<0>", text))
        return text.translate(spellings).replace("\\&", "&") if spellings else text

    return Dialect(html.unescape, escape, KEPT, FIXED)


def _remembering(rule: Rule) -> Rule:
    """The parser normalises links and code, so their source is noted as each is read."""

    def run(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        matched = rule(state, silent)
        if matched and len(state.tokens) > count:
            if rule is rules_inline.link:
                label_end = state.md.helpers.parseLinkLabel(state, start, True)
                state.tokens[-1].meta["label"] = state.src[start + 1 : label_end]
                start = label_end
            state.tokens[-1].meta["source"] = state.src[start : state.pos]
        return matched

    return run


PARSER = MarkdownIt("commonmark", {"maxNesting": 40}).enable(["table", "strikethrough"])
PARSER.disable("text_join")
for _name, _rule in {
    "link": rules_inline.link,
    "image": rules_inline.image,
    "autolink": rules_inline.autolink,
    "backticks": rules_inline.backtick,
}.items():
    PARSER.inline.ruler.at(_name, _remembering(_rule))


def tokenize(document: str) -> list[Token]:
    start = found.end() if (found := FRONT_MATTER.match(document)) else 0
    breaks = LINE_END.finditer(document[start:])
    lines = [start, *(start + each.end() for each in breaks), len(document)]
    tokens, done = list[Token](), 0
    for node in PARSER.parse(document[start:]):
        if not (node.map and node.type in ("inline", "html_block") and LETTER.search(node.content)):
            continue
        first, end = max(done, lines[node.map[0]]), lines[node.map[1]]
        first, _ = _locate(document, node.content.partition("\n")[0], first, end)
        tokens.append(Token(Kind.BREAK, document[done:first]))
        if node.type == "html_block":
            inside = html_markup.tokenize(document[first:end])
            tokens += (replace(t, name=IN_HTML) if t.kind is Kind.PROSE else t for t in inside)
            done = end
        else:
            done = _read_inline(document, node, first, end, tokens)
    return [*tokens, Token(Kind.BREAK, document[done:])]


def _read_inline(document: str, inline: Node, done: int, end: int, tokens: list[Token]) -> int:
    """Add a paragraph's, heading's or cell's tokens, and return where they end."""
    gap, prose_start = Kind.PROSE, done
    for token, source in _inline_tokens(inline.children or []):
        if not source and (line_end := LINE_END.search(document, done, end)):
            start = done
            gap, done = token.kind, line_end.end()
        else:
            start, stop = _locate(document, source, done, end)
            if gap is not Kind.PROSE:  # the line's indent and `>` marks go with its break
                tokens[-1] = replace(tokens[-1], text=tokens[-1].text + document[done:start])
                gap, prose_start = Kind.PROSE, start
            done = stop
        if token.kind is not Kind.PROSE:
            tokens.append(Token(Kind.PROSE, document[prose_start:start]))
            tokens.append(replace(token, text=token.text or document[start:done]))
            prose_start = done
    tokens.append(Token(Kind.PROSE, document[prose_start:done]))
    return done


def _inline_tokens(nodes: list[Node]) -> Iterator[tuple[Token, str]]:
    """Each token, with the source to find it by. A text of its own replaces that source."""
    autolink = False
    for node in nodes:
        if node.markup == "autolink":
            autolink = node.nesting > 0
            if not autolink:
                yield Token(Kind.KEPT, ""), node.meta["source"]
        elif node.type in ("text", "text_special"):
            if node.content and not autolink:
                yield Token(Kind.PROSE, ""), node.markup or node.content
        elif node.type in ("softbreak", "hardbreak"):
            yield Token(Kind.WRAP if node.type == "softbreak" else Kind.BREAK, ""), ""
        elif node.type == "html_inline":
            yield replace(html_markup.tokenize(node.content)[0], text=""), node.content
        elif node.type == "link_close" and node.meta["source"] in ("]", "][]"):
            # The label of `[label]` is also its reference, which must outlive the translation.
            label = node.meta["label"].replace("\n", " ")
            yield Token(Kind.CLOSE, f"][{label}]", name="[a"), node.meta["source"]
        elif node.nesting:
            kind = Kind.OPEN if node.nesting > 0 else Kind.CLOSE
            source = node.meta.get("source") or node.markup or "["
            yield Token(kind, "", name=f"[{node.tag}"), source
        else:
            yield Token(Kind.KEPT, ""), node.meta["source"]


def _locate(document: str, source: str, start: int, end: int) -> tuple[int, int]:
    """The parser drops indents, quote marks and the backslash of a table's `\\|`."""
    first = None
    for fragment in re.findall(r"\||[^|\n\ufffd]+", source):
        fragment = fragment.lstrip(" \t") if first is not None else fragment
        if (at := document.find(fragment, start, end)) >= 0:
            first, start = at if first is None else first, at + len(fragment)
    return start if first is None else first, start
