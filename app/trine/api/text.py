"""The text routes."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from trine.api import problems
from trine.api.routing import model_router, registry_of, settings_of
from trine.text.generation.model import LanguageModel
from trine.text.generation.schemas import (
    GenerateReply,
    GenerateRequest,
    Piece,
    TextScoreReply,
    TextScoreRequest,
)
from trine.text.job import Job
from trine.text.routes import Router
from trine.text.schemas import TranslateReply, TranslateRequest

EVENTS = "text/event-stream"

type Event = tuple[str, BaseModel]

router = model_router("text")


def router_of(request: Request) -> Router:
    return Router(registry_of(request), settings_of(request).translators)


@router.post(
    "/translate", response_model=TranslateReply, responses={200: {"content": {EVENTS: {}}}}
)
async def translate(body: TranslateRequest, request: Request) -> TranslateReply | StreamingResponse:
    """Translate a text, or a list of them.

    With `stream`, each `sentence` event continues a text, and `done` holds the usual reply.
    """
    job = await Job.of(router_of(request), body)
    if not body.stream:
        return await job.run()

    async def events() -> AsyncGenerator[Event]:
        async with aclosing(job.deltas()) as deltas:
            async for delta in deltas:
                yield "sentence", delta
        yield "done", await job.reply()

    return _streamed(events())


@router.post(
    "/text/generate", response_model=GenerateReply, responses={200: {"content": {EVENTS: {}}}}
)
async def generate(body: GenerateRequest, request: Request) -> GenerateReply | StreamingResponse:
    """Continue a prompt to the end of its line.

    With `stream`, each `piece` event continues the text, and `done` holds the usual reply.
    """
    writing = await registry_of(request).select(LanguageModel, body.model).writing(body)
    if not body.stream:
        await writing.complete()
        return writing.reply()

    async def events() -> AsyncGenerator[Event]:
        async with aclosing(writing.pieces()) as pieces:
            async for piece in pieces:
                yield "piece", Piece(text=piece)
        yield "done", writing.reply()

    return _streamed(events())


@router.post("/text/score")
async def score_text(body: TextScoreRequest, request: Request) -> TextScoreReply:
    """How surprising each text is to a language model."""
    model = registry_of(request).select(LanguageModel, body.model)
    texts = [body.text] if isinstance(body.text, str) else body.text
    return TextScoreReply(model=model.name, scores=await model.score(texts))


def _streamed(events: AsyncGenerator[Event]) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        async with aclosing(events):
            async for event in events:
                yield problems.event(*event)

    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(lines(), headers=unbuffered, media_type=EVENTS)
