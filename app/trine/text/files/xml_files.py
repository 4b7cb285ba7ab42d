"""What XLIFF and Android's resources share: messages with inline elements, within XML."""

import copy
import html
import re

from lxml import etree

from trine.errors import InvalidInput
from trine.text.files.work import File
from trine.text.markup.dialect import Dialect

type Element = etree._Element

# Elements that hold native code or a protected value.
NATIVE = (
    r"<(?P<native_name>bpt|ept|it|ph|\w{1,20}:g|mrk(?=[^<>]*(?:mtype=\"protected|translate=\"no)))"
    r"(?:\s[^<>]*+)?(?<!/)>(?s:.){0,2000}?</(?P=native_name)>|<!--(?s:.){0,2000}?-->"
)
OWN_ENTITY = r"&(?!amp;|lt;|gt;|#)[\w.-]{1,60};"
SECTION = r"<!\[CDATA\[|\]\]>"


def dialect(inner: str) -> Dialect:
    if "<![CDATA[" in inner:
        return Dialect(fixed=SECTION, native=NATIVE)
    return Dialect(
        html.unescape, lambda text: html.escape(text, quote=False), OWN_ENTITY, SECTION, NATIVE
    )


def _parser() -> etree.XMLParser:
    # No entity is expanded, and no DTD or other file is read.
    return etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)


def load(file: File, root_name: str) -> Element:
    try:
        root = etree.fromstring(file.content, _parser())
    except etree.XMLSyntaxError as error:
        raise file.fault(f"is not well-formed XML: {error.msg}") from None
    if name_of(root) != root_name:
        raise file.fault(f"its root element is <{name_of(root)}>, and not <{root_name}>")
    return root


def dump(root: Element, like: File) -> bytes:
    text = etree.tostring(root.getroottree(), encoding="unicode")
    start = text.find(f"<{name_of(root)}")
    text = text[:start].replace("-->", "-->\n") + text[start:] if start > 0 else text
    declaration = '<?xml version="1.0" encoding="utf-8"?>\n' * (b"<?xml" in like.content[:10])
    text = f"{declaration}{text}\n"
    return (text.replace("\n", "\r\n") if b"\r\n" in like.content else text).encode()


def name_of(element: Element) -> str:
    return etree.QName(element).localname if isinstance(element.tag, str) else ""


def inner(element: Element) -> str:
    whole = etree.tostring(element, encoding="unicode", with_tail=False)
    return "" if whole.endswith("/>") else whole[whole.index(">") + 1 : whole.rindex("<")]


def set_inner(element: Element, content: str) -> None:
    spaces = "".join(
        f' xmlns{":" + prefix if prefix else ""}="{html.escape(uri)}"'
        for prefix, uri in element.nsmap.items()
    )
    entities = "".join(f'<!ENTITY {e[1:-1]} "">' for e in set(re.findall(OWN_ENTITY, content)))
    try:
        parsed = etree.fromstring(f"<!DOCTYPE w [{entities}]><w{spaces}>{content}</w>", _parser())
    except etree.XMLSyntaxError:
        raise InvalidInput(f"the tags of this message overlap: {inner(element)!r:.100}") from None
    section = re.fullmatch(r"(?s)\s*<!\[CDATA\[.*\]\]>\s*", content) and not len(parsed)
    element[:] = list(parsed)
    element.text = etree.CDATA(parsed.text or "") if section else parsed.text


def insert_copy(parent: Element, after: Element | None, original: Element) -> Element:
    """Indented like its siblings."""
    new = copy.deepcopy(original)
    above = original.getparent()
    indent = (parent.text if len(parent) else above is not None and above.text) or ""
    indent = "\n" + indent.rpartition("\n")[2] if "\n" in indent else ""
    if after is None:
        new.tail, parent.text = (indent if len(parent) else parent.text or "\n"), indent
        parent.insert(0, new)
    else:
        tail, after.tail = after.tail, None
        after.addnext(new)
        after.tail, new.tail = indent, tail
    return new


def remove(parent: Element, element: Element) -> None:
    """What follows it keeps its indentation."""
    if (previous := element.getprevious()) is None:
        parent.text = element.tail
    else:
        previous.tail = element.tail
    parent.remove(element)
