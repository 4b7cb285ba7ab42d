"""LibreTranslate's protocol."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, PlainValidator

from trine import errors
from trine.api.compat.translating import FieldsRoute, name_of, targets_by_source, translations
from trine.api.problems import ErrorShape
from trine.api.routing import model_router
from trine.runtime.offload import offload
from trine.text.detection import likeliest_languages
from trine.text.routes import AUTO
from trine.text.schemas import Language, checked_texts

WIDER_BEAMS = (4, 8)  # whose results are the alternatives


class LibreRoute(FieldsRoute):
    errors = ErrorShape(
        "error",
        {errors.InvalidInput: 400, errors.TooLarge: 400, errors.UnknownModel: 400}
        | {errors.MissingKey: 400, errors.Unauthorized: 403},
    )
    key_field, key_place = "api_key", "the field `api_key`"


def _filled(value: Any) -> str | list[str]:
    if not value:
        raise ValueError("should not be empty")
    return checked_texts(value)


class LibreTexts(BaseModel):
    q: Annotated[str | list[str], PlainValidator(_filled, json_schema_input_type=str | list[str])]


class LibreRequest(LibreTexts):
    source: Language = Field(examples=["en"])
    target: Language = Field(examples=["de"])
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(default=0, ge=0)


class Detected(BaseModel):
    confidence: float = Field(description="From 0 to 100.")
    language: str


class LibreLanguage(BaseModel):
    code: str
    name: str
    targets: list[str]


router = APIRouter(tags=["LibreTranslate"])
guarded = model_router("LibreTranslate", "", LibreRoute)


@guarded.post("/translate")
async def libre_translate(body: LibreRequest, request: Request) -> dict[str, Any]:
    """`translatedText`, and on request `detectedLanguage` and `alternatives`: lists, if `q` is."""
    texts = [body.q] if isinstance(body.q, str) else body.q
    fields = {"text": texts, **body.model_dump(include={"source", "target", "format"})}
    best = await translations(request, **fields)
    reply: dict[str, list[Any]] = {"translatedText": [each.text for each in best]}
    if body.source == AUTO:
        reply["detectedLanguage"] = await offload(
            lambda: [_detected(text, each.source) for text, each in zip(texts, best, strict=True)],
            inline=False,
        )
    if body.alternatives:
        widths = WIDER_BEAMS if body.format == "text" else ()
        wider = [await translations(request, **fields, beams=beams) for beams in widths]
        reply["alternatives"] = [
            list(dict.fromkeys(each.text for each in found))[1 : 1 + body.alternatives]
            for found in zip(best, *wider, strict=True)
        ]
    return {name: each[0] if isinstance(body.q, str) else each for name, each in reply.items()}


@guarded.post("/detect")
async def libre_detect(body: LibreTexts, request: Request) -> list[Detected]:
    """The likeliest language of `q` as a whole."""
    text = body.q if isinstance(body.q, str) else " ".join(body.q)
    return [await offload(lambda: _detected(text), inline=False)]


def _detected(text: str, code: str | None = None) -> Detected:
    chances = dict(likeliest_languages(text))
    code = code or next(iter(chances))
    return Detected(confidence=round(100 * chances.get(code, 0), 1), language=code)


@router.get("/languages")
async def libre_languages(request: Request) -> list[LibreLanguage]:
    """As in LibreTranslate, this needs no key."""
    found = targets_by_source(request).items()
    return [LibreLanguage(code=code, name=name_of(code), targets=x) for code, x in found]


@router.get("/health")
async def libre_health() -> dict[str, str]:
    return {"status": "ok"}


router.include_router(guarded)
