"""`trine translate`: a file on disk, with no server."""

import asyncio
import re
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from trine.errors import InvalidInput
from trine.runtime.replacing import replacing
from trine.runtime.sessions import Runtime
from trine.text.files.codes import android_qualifier, spelt
from trine.text.files.translation import MOST_BYTES, FileJob, Report
from trine.text.files.work import File
from trine.text.job import Job
from trine.text.routes import Router
from trine.text.schemas import TranslateOptions

BILINGUAL = (".po", ".xlf", ".xliff")
SHOWN = 20  # strings to review


def read_file(path: Path) -> File:
    with path.open("rb") as file:
        return File(path.name, file.read(MOST_BYTES + 1))


def default_output(path: Path, source: str, target: str) -> Path:
    """Where each ecosystem looks: de.json, app_de.arb, de/app.json, de.lproj or values-de."""
    if path.suffix.lower() == ".pot":
        return path.with_name(f"{target}.po")
    if path.suffix.lower() == ".arb":
        source, target = spelt(source, "_"), spelt(target, "_")
    code = re.escape(source)
    if (
        name := re.sub(rf"(?i)(^|[._-]){code}(?=\.\w+$)", rf"\g<1>{target}", path.name)
    ) != path.name:
        return path.with_name(name)
    folder = path.absolute().parent
    for pattern, other in (
        (rf"values(-{code})?", f"values-{android_qualifier(target)}"),
        (rf"({code}|Base)\.lproj", f"{target}.lproj"),
        (code, target),
    ):
        if re.fullmatch(pattern, folder.name, re.IGNORECASE):
            return folder.with_name(other) / path.name
    return path.with_name(f"{path.stem}.{target}{path.suffix}")


def translate_file(
    router: Router,
    runtime: Runtime,
    path: Path,
    out: Path,
    options: TranslateOptions,
    *,
    overwrite: bool,
) -> Report:
    before = read_file(out) if out.exists() else None
    if before and out.samefile(path) and (overwrite or path.suffix.lower() not in BILINGUAL):
        raise InvalidInput(f"--out is {path} itself, and the source would be lost")
    work = FileJob(router, read_file(path), None if overwrite else before, options)
    out.parent.mkdir(parents=True, exist_ok=True)
    for model in work.job.models:
        model.bundle.verify()
        model.start(runtime)
    asyncio.run(_run(work.job))
    content, report = work.finish()
    if (read_file(out) if out.exists() else None) != before:
        raise InvalidInput(f"{out} was edited meanwhile, and is left as it is; run this again")
    if overwrite or not before or work.grown or report.translated or report.review:
        with replacing(out.resolve()) as file:
            file.write(content)
    return report


async def _run(job: Job) -> None:
    console = Console(stderr=True, markup=False)
    with Progress(console=console) as bar:
        task = bar.add_task(f"Sentences: {job.sentences:,}", total=job.sentences or 1)
        async for done in job.progress(64, 512):
            bar.update(task, completed=done)
        bar.update(task, completed=job.sentences or 1)


def summary(report: Report, out: Path, *, everything: bool) -> str:
    lines = [f"{out}: {report.translated:,} translated by {report.model}, {report.kept:,} kept."]
    lines += report.notes
    shown = report.review if everything else report.review[:SHOWN]
    lines.append(f"{len(report.review):,} to review" + (":" if shown else "."))
    for each in shown:
        lines.append(f"  {each.key[:60]!r}: {each.text[:100]!r}")  # repr escapes terminal codes
        lines += [f"      {reason}" for reason in each.reasons]
    if len(shown) < len(report.review):
        lines.append("  ... --review-all lists the rest.")
    return "\n".join(lines)
