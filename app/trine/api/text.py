"""The translation route."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from trine.api import problems
from trine.api.routing import model_router, registry_of, settings_of
from trine.errors import TrineError
from trine.text.job import Job
from trine.text.routes import Router
from trine.text.schemas import TranslateReply, TranslateRequest

EVENTS = "text/event-stream"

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
    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_events(job), headers=unbuffered, media_type=EVENTS)


async def _events(job: Job) -> AsyncIterator[str]:
    def event(name: str, data: BaseModel) -> str:
        return f"event: {name}\ndata: {data.model_dump_json(ensure_ascii=True)}\n\n"

    try:
        async with aclosing(job.deltas()) as deltas:
            async for delta in deltas:
                yield event("sentence", delta)
        yield event("done", await job.reply())
    except TrineError as error:  # the status line has been sent
        yield event("error", problems.document(problems.status_of(error), str(error)))
