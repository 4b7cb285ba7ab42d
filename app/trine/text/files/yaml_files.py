"""YAML locale files, with or without the language as their one root key."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, ScalarString

from trine.text.files.codes import spelt
from trine.text.files.trees import TreeMerge
from trine.text.files.work import File, Order, Work
from trine.text.spec import language

LANGUAGE_KEY = re.compile(r"[a-z]{2}([-_]\w{2,4})?")
BOOLEAN = re.compile(r"(?i)y|n|yes|no|on|off")  # to YAML 1.1, which Ruby and PyYAML read


def read(order: Order) -> Work:
    base, source = order.existing or order.file, _load(order.file)
    out = _load(base) if order.existing else source
    work = Work(lambda: base.like(_dump(out, base.unix_text)))
    anchored: dict[int, tuple[str, str]] = {}

    def styled(original: str, text: str) -> Any:
        """Keep the quotes or block style, and let aliases go on sharing one string."""
        if BOOLEAN.fullmatch(text):
            return DoubleQuotedScalarString(text)
        if not isinstance(original, ScalarString):
            return text
        if not (anchor := original.anchor.value):
            return type(original)(text)
        return anchored.setdefault(id(original), (original, type(original)(text, anchor)))[1]

    merge = TreeMerge(work, order, own_keys=_own_keys, styled=styled, on_added=_comment)
    if (root := _language_key(source, order.source)) is None:
        merge.merge(source, out)
        return work
    messages = source[root]
    if out is source:
        comment = source.ca.items.pop(root, None)
        root = spelt(order.target, "_" if "_" in order.target else "-")
        source.clear()
        source[root] = messages
        source.ca.items.update({root: comment} if comment else {})
    elif (root := _language_key(out, order.target)) is None:
        raise base.fault(f"should have `{order.target}:` as its one root key")
    elif out[root] is None:
        out[root] = messages
    merge.merge(messages, out[root])
    return work


def _language_key(tree: CommentedMap, code: str) -> str | None:
    if len(tree) != 1 or not isinstance(key := next(iter(tree)), str):
        return None
    named = LANGUAGE_KEY.fullmatch(key) if code == "auto" else language(key) == language(code)
    return key if named and isinstance(tree[key], dict | None) else None


def _own_keys(mapping: CommentedMap) -> list[Any]:
    return [key for key, _ in mapping.non_merged_items()]  # not those of `<<`


def _comment(source: CommentedMap, out: CommentedMap) -> None:
    """A comment hangs on the key above it, so the source's are hung anew around new keys."""

    def text(mapping: CommentedMap, key: Any) -> str:
        after = mapping.ca.items.get(key, [None] * 3)[2]
        return after.value.strip() if after else ""

    copied = {"", *(text(source, key) for key in source)}
    for key in source:
        if text(out, key) in copied and not isinstance(source[key], dict | list):
            out.ca.items.pop(key, None)
            out.ca.items.update({key: source.ca.items[key]} if key in source.ca.items else {})


def _load(file: File) -> CommentedMap:
    yaml = YAML()  # the round-trip loader builds no objects from tags
    yaml.preserve_quotes = True
    try:
        tree = yaml.load(file.unix_text)
    except (YAMLError, ValueError, TypeError) as error:
        raise file.fault(f"is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(tree, CommentedMap):
        raise file.fault("should hold a mapping of keys and strings")
    return tree


def _dump(tree: CommentedMap, like: str) -> str:
    yaml, written = YAML(), io.StringIO()
    yaml.width, yaml.explicit_start = 2**20, bool(re.search(r"(?m)^---", like))
    indent = len(found[1]) if (found := re.search(r"(?m)^( +)[^\s#-]", like)) else 2
    listed = re.search(r"(?m)^( *)\S.*:\n\1( *)- ", like)
    offset = len(listed[2]) if listed else indent
    yaml.indent(mapping=indent, sequence=offset + 2, offset=offset)
    yaml.dump(tree, written)
    above = re.match(r"(?:#.*\n|\n)+(?=---)", like)  # the library drops comments above `---`
    return (above[0] if above else "") + written.getvalue()
