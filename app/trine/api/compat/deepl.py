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


class LanguageRoles(BaseModel):
    lang: str
    name: str
    usable_as_source: bool
    usable_as_target: bool
    features: dict[str, str] = {}


class Usage(BaseModel):
    character_count: int = Field(description="For this key, since this server started.")
    character_limit: int = NO_QUOTA


router = model_router("DeepL", "", DeepLRoute)


@router.post("/v2/translate")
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


@router.get("/v2/languages")
@router.post("/v2/languages", include_in_schema=False)
async def deepl_languages(request: Request) -> list[DeepLLanguage]:
    """Source languages, or with `type=target` the targets."""
    sources, targets = _codes(request)
    codes = targets if request.scope["trine.fields"].get("type") == "target" else sources
    return [DeepLLanguage(language=code.upper(), name=name_of(code)) for code in codes]


@router.get("/v3/languages")
async def deepl_language_roles(request: Request) -> list[LanguageRoles]:
    """Where DeepL's clients look from their version 2 on."""
    sources, targets = _codes(request)
    return [
        LanguageRoles(
            lang=x, name=name_of(x), usable_as_source=x in sources, usable_as_target=x in targets
        )
        for x in sorted({*sources, *targets})
    ]


def _codes(request: Request) -> tuple[list[str], list[str]]:
    served = targets_by_source(request)
    plain = sorted({target for targets in served.values() for target in targets})
    sources = [source for source, targets in served.items() if targets]
    return sources, [code for target in plain for code in REGIONS.get(target, [target])]


@router.get("/v2/usage")
@router.post("/v2/usage", include_in_schema=False)
async def deepl_usage(request: Request) -> Usage:
    return Usage(character_count=request.scope["trine.holder"].characters)
