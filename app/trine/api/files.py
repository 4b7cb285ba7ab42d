"""The route that translates an uploaded file."""

import asyncio
from pathlib import PureWindowsPath
from typing import Annotated
from urllib.parse import quote

from fastapi import Form, Request, Response, UploadFile
from pydantic import ConfigDict, Field

from trine.api.bodies import FormBody
from trine.api.routing import model_router
from trine.api.text import router_of
from trine.errors import validated
from trine.text.files.glossaries import read_glossary
from trine.text.files.translation import FileJob, Report
from trine.text.files.work import File
from trine.text.schemas import TranslateOptions

BYTES = "application/octet-stream"

router = model_router("text")


class FileRequest(FormBody):
    model_config = ConfigDict(extra="forbid")

    file: UploadFile = Field(description="Its name's suffix tells its format.")
    source: str = Field(examples=["en"])
    target: str = Field(examples=["de"])
    existing: UploadFile | None = Field(default=None, description="An earlier translation.")
    glossary: UploadFile | str | None = Field(default=None, description="CSV, TSV or JSON.")
    model: str | None = None
    beams: int = 1
    report: bool = Field(default=False, description="Reply in JSON, with what deserves review.")


class FileReply(Report):
    content: str


def _file(upload: UploadFile | str) -> File:
    if isinstance(upload, str):
        return File("glossary", upload.encode())
    return File(PureWindowsPath(upload.filename or "").name, upload.file.read())


@router.post("/translate/file", response_model=FileReply, responses={200: {"content": {BYTES: {}}}})
async def translate_file(
    body: Annotated[FileRequest, Form(media_type="multipart/form-data")], request: Request
) -> FileReply | Response:
    """Translate a document, locale file or subtitles into the same kind of file."""
    file = _file(body.file)

    def read() -> FileJob:
        terms = (
            read_glossary(_file(body.glossary), body.source, body.target) if body.glossary else {}
        )
        given = body.model_dump(include={"source", "target", "model", "beams"})
        options = validated(TranslateOptions, {**given, "glossary": terms})
        existing = _file(body.existing) if body.existing else None
        return FileJob(router_of(request), file, existing, options)

    work = await asyncio.to_thread(read)
    await work.job.complete()
    content, report = await asyncio.to_thread(work.finish)
    if body.report:
        return FileReply(**dict(report), content=File(file.name, content).text)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "X-Content-Type-Options": "nosniff",
        "X-Model": quote(report.model, safe="+"),
        "X-Review-Count": str(len(report.review)),
    }
    return Response(content, headers=headers, media_type=BYTES)
