"""DeepL's protocol, version 2."""

from typing import Annotated, Literal

from fastapi import Request
from pydantic import BaseModel, BeforeValidator, Field

from trine import errors
from trine.api.compat.translating import FieldsRoute, name_of, targets_by_source, translations
from trine.api.problems import ErrorShape
from trine.api.routing import model_router
from trine.text.routes import AUTO
from trine.text.schemas import Language, Texts
from trine.text.spec import language

NO_QUOTA = 10**15  # clients read a limit of 0 as spent
REGIONS = {"en": ["en-gb", "en-us"], "pt": ["pt-br", "pt-pt"]}  # clients refuse these bare targets


class DeepLRoute(FieldsRoute):
    errors = ErrorShape(
        "message", {errors.InvalidInput: 400, errors.UnknownModel: 400, errors.Unauthorized: 403}
    )
    key_field, key_place = "auth_key", "`Authorization: DeepL-Auth-Key <key>`"
    schemes, repeated = ("deepl-auth-key", "bearer"), frozenset({"text"})


Tags = Annotated[list[str], BeforeValidator(lambda x: x.split(",") if isinstance(x, str) else x)]


class DeepLRequest(BaseModel):
    """Other fields are hints, and are ignored."""

    text: Texts
    target_lang: Language = Field(examples=["DE"])
    source_lang: Language | Literal[""] | None = None
    tag_handling: Literal["html", "xml"] | None = None
    ignore_tags: Tags = Field(default=[], max_length=1000)
    # A reply that ignored these would be wrong.
    formality: Literal["default", "prefer_more", "prefer_less"] = "default"
    glossary_id: None = None


class DeepLTranslation(BaseModel):
    text: str
    detected_source_language: str
    billed_characters: int


class DeepLReply(BaseModel):
    translations: list[DeepLTranslation]


class DeepLLanguage(BaseModel):
    language: str
    name: str
    supports_formality: bool = False


class Usage(BaseModel):
    character_count: int = Field(description="For this key, since this server started.")
    character_limit: int = NO_QUOTA


router = model_router("DeepL", "/v2", DeepLRoute)


@router.post("/translate")
async def deepl_translate(body: DeepLRequest, request: Request) -> DeepLReply:
    texts = [body.text] if isinstance(body.text, str) else body.text
    found = await translations(
        request,
        body.ignore_tags,
        text=texts,
        source=body.source_lang or AUTO,
        target=body.target_lang,
        format="html" if body.tag_handling else "text",
    )
    request.scope["trine.holder"].characters += sum(map(len, texts))
    return DeepLReply(
        translations=[
            DeepLTranslation(
                text=each.text,
                detected_source_language=language(each.source).upper(),
                billed_characters=len(text),
            )
            for text, each in zip(texts, found, strict=True)
        ]
    )


@router.get("/languages")
@router.post("/languages", include_in_schema=False)
async def deepl_languages(request: Request) -> list[DeepLLanguage]:
    """Source languages, or with `type=target` the targets."""
    served = targets_by_source(request)
    codes = [source for source, targets in served.items() if targets]
    if request.scope["trine.fields"].get("type") == "target":
        plain = sorted({target for targets in served.values() for target in targets})
        codes = [code for target in plain for code in REGIONS.get(target, [target])]
    return [DeepLLanguage(language=code.upper(), name=name_of(code)) for code in codes]


@router.get("/usage")
@router.post("/usage", include_in_schema=False)
async def deepl_usage(request: Request) -> Usage:
    return Usage(character_count=request.scope["trine.holder"].characters)
