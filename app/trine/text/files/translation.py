"""Chooses a file's format, translates what it lacks, and lists what deserves a look."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath

from pydantic import BaseModel, Field

from trine.errors import TooLarge
from trine.text.files import android, apple, documents, json_files, po, subtitles, xliff, yaml_files
from trine.text.files.work import File, Order, Work
from trine.text.job import Job
from trine.text.markup.tokens import render, units
from trine.text.routes import Router
from trine.text.schemas import TranslateOptions

MOST_BYTES = 16 * 2**20
DOUBTFUL = 0.5  # confidence

READERS: dict[str, Callable[[Order], Work]] = {
    ".txt": partial(documents.read, format="text"),
    **dict.fromkeys([".md", ".markdown"], partial(documents.read, format="markdown")),
    **dict.fromkeys([".html", ".htm"], partial(documents.read, format="html")),
    **dict.fromkeys([".json", ".arb"], json_files.read),
    **dict.fromkeys([".yaml", ".yml"], yaml_files.read),
    **dict.fromkeys([".po", ".pot"], po.read),
    **dict.fromkeys([".xlf", ".xliff"], xliff.read),
    ".xml": android.read,
    ".strings": apple.read,
    ".srt": subtitles.read,
}


class Review(BaseModel):
    key: str
    text: str = Field(description="The translation.")
    reasons: list[str]


class Report(BaseModel):
    model: str
    translated: int = Field(description="Strings; a document is one.")
    kept: int = Field(description="Strings that the existing translation had.")
    notes: list[str]
    review: list[Review] = Field(description="Changed sources first, then the least sure.")


class FileJob:
    def __init__(
        self, router: Router, file: File, existing: File | None, options: TranslateOptions
    ) -> None:
        for each in filter(None, (file, existing)):
            if len(each.content) > MOST_BYTES:
                raise TooLarge(f"{each.name} is over the limit of {MOST_BYTES // 2**20} MiB")
        if (reader := READERS.get(PurePath(file.name).suffix.lower())) is None:
            raise file.fault(f"its name should end in one of {' '.join(READERS)}")
        if not file.content.strip():
            raise file.fault("is empty")
        existing = existing if existing and existing.content.strip() else None
        try:
            self._work = reader(Order(file, existing, options.source, options.target))
        except RecursionError:
            raise file.fault("is nested too deeply") from None
        sources = [entry.source for entry in self._work.entries]
        self.job = Job(router, sources, options, one_language=True)

    @property
    def grown(self) -> bool:
        return self._work.grown

    def finish(self) -> tuple[bytes, Report]:
        """After `job` has run."""
        work, doubts = self._work, list[tuple[float, Review]]()
        for key, text in work.changed.items():
            doubts.append((-1, Review(key=key, text=text, reasons=["changed: its source is new"])))
        for entry, document in zip(work.entries, self.job.documents, strict=True):
            entry.store(render(document.parts))
            for unit in units(document.parts):
                unsure = [f"unsure: confidence {unit.confidence:.2f}"] * (
                    unit.confidence < DOUBTFUL
                )
                if reasons := [*dict.fromkeys(unit.warnings), *unsure]:
                    review = Review(key=entry.key, text=render([unit]), reasons=reasons)
                    doubts.append((unit.confidence - bool(unit.warnings) / 2, review))
        report = Report(
            model=self.job.model,
            translated=len(work.entries),
            kept=work.kept,
            notes=[note for each in self.job.documents[:1] for note in each.route.notes],
            review=[review for _, review in sorted(doubts, key=lambda each: each[0])],
        )
        return work.write(), report
