"""What LibreTranslate's and DeepL's routes share."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import parse_qsl

from babel import Locale, UnknownLocaleError
from fastapi import Request
from pydantic import BaseModel

from trine.api.bodies import is_multipart, json_object, read_bytes, read_multipart
from trine.api.routing import ModelRoute, registry_of
from trine.api.text import router_of
from trine.errors import DeadlineExceeded, MalformedBody, validated
from trine.text.job import Job
from trine.text.routes import PIVOT
from trine.text.schemas import MOST_TEXT_BYTES, MOST_TEXTS, TranslateRequest, Translation
from trine.text.spec import language
from trine.text.translator import Translator

BODY_SECONDS = 60


class FieldsRoute(ModelRoute):
    """Its fields, and maybe its key, come as JSON, as a form or in the query, even with GET."""

    key_field: ClassVar[str]
    repeated: ClassVar[frozenset[str]] = frozenset()  # in a form, these make a list

    async def arguments(self, request: Request, kind: type[BaseModel] | None) -> dict[str, Any]:
        try:  # until the key is known, nobody may hold the server's memory for long
            sent = await asyncio.wait_for(self._sent(request), BODY_SECONDS)
        except TimeoutError:
            raise DeadlineExceeded(f"the body did not arrive within {BODY_SECONDS} s") from None
        fields = self._collected(request.query_params.multi_items()) | sent
        key = fields.pop(self.key_field, None)
        self.admit(request, key if isinstance(key, str) else None)
        request.scope["trine.fields"] = fields
        return {"body": validated(kind, fields)} if kind else {}

    async def _sent(self, request: Request) -> dict[str, Any]:
        if is_multipart(request):
            return self._collected((await read_multipart(request, MOST_TEXT_BYTES)).multi_items())

        def parse(content: bytes) -> dict[str, Any]:
            if content.lstrip().startswith(b"{"):
                return json_object(content)
            try:
                most = MOST_TEXTS + 100
                pairs = parse_qsl(content.decode(), True, errors="strict", max_num_fields=most)
            except ValueError as error:
                raise MalformedBody(f"the body is not a valid form: {error}") from None
            return self._collected(pairs)

        return await read_bytes(request, MOST_TEXT_BYTES, parse)

    def _collected(self, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, value in pairs:
            if name in self.repeated:
                fields.setdefault(name, []).append(value)
            else:
                fields[name] = value
        return fields


async def translations(
    request: Request, kept_tags: Iterable[str] = (), **fields: Any
) -> list[Translation]:
    """Their clients expect a text that is in the target language already to come back."""
    body = validated(TranslateRequest, fields)
    if language(body.source) == language(body.target):
        return [
            Translation(text=x, confidence=1, warnings=[], source=body.source) for x in body.texts
        ]
    job = await Job.of(router_of(request), body, frozenset(map(str.lower, kept_tags)))
    return (await job.run()).translations


def targets_by_source(request: Request) -> dict[str, list[str]]:
    """For every language of a loaded model, and with the pairs that go through English."""
    pairs = {
        (pair.source, pair.target)
        for model in registry_of(request).all(Translator)
        for pair in model.directions
    }
    codes = sorted({code for pair in pairs for code in pair})

    def served(source: str, target: str) -> bool:
        pivoted = source != target and {(source, PIVOT), (PIVOT, target)} <= pairs
        return pivoted or (source, target) in pairs

    return {source: [target for target in codes if served(source, target)] for source in codes}


def name_of(code: str) -> str:
    with suppress(UnknownLocaleError, ValueError):
        return Locale.parse(code, sep="-").english_name or code
    return code
