"""Plain text, Markdown and HTML. They have no keys, so an earlier translation is never merged."""

from trine.text.files.work import Entry, File, Order, Work
from trine.text.markup.glossary import Glossary
from trine.text.markup.reader import Format, Source
from trine.text.markup.tokens import Kind, has_words


def read(order: Order, format: Format) -> Work:
    if existing := order.existing:
        have, wanted = (_passages(each, format) for each in (existing, order.file))
        if have < wanted:
            raise existing.fault(
                f"has {have} passages where {order.file.name} has {wanted}, and this format does "
                "not show which are missing; write to another file, or overwrite this one"
            )
        return Work(lambda: existing.content, kept=have)
    texts: list[str] = []
    entry = Entry(order.file.name, Source.read(order.file.text, format), texts.append)
    return Work(lambda: texts[0].encode(order.file.encoding), [entry])


def _passages(file: File, format: Format) -> int:
    count, counted = 0, False
    for token in Source.read(file.text, format).protected("en", Glossary({})):
        if has_words(token) and not counted:
            count, counted = count + 1, True
        counted = counted and token.kind is not Kind.BREAK
    return count
