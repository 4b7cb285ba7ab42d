"""The translation route."""

from fastapi import Request

from trine.api.routing import model_router, registry_of, settings_of
from trine.text.schemas import TranslateReply, TranslateRequest
from trine.text.translator import choose_translator

router = model_router("text")


@router.post("/translate")
async def translate(body: TranslateRequest, request: Request) -> TranslateReply:
    """Translate a text, or a list of them."""
    model = choose_translator(registry_of(request), body, settings_of(request).translators)
    return await model.translate(body)
