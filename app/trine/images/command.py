"""`trine predict` for a folder of images."""

import asyncio
import logging
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from trine.errors import InvalidInput
from trine.images.classifier import ImageClassifier
from trine.images.decoding import fitted, image_files, opened, upright
from trine.images.density import DensityModel
from trine.runtime.model import Model
from trine.runtime.result_tables import prediction_table

log = logging.getLogger(__name__)


def predict(model: Model, path: Path) -> pl.DataFrame:
    """Classes, or scores with the strangest image first. Unreadable files come last."""
    with closing(model):
        if not isinstance(model, ImageClassifier | DensityModel):
            raise InvalidInput(
                f"{model.name} neither classifies nor scores; name a model that does"
            )
        root = path if path.is_dir() else path.parent
        images, errors = {}, {}
        for file in image_files(path) if path.is_dir() else [path]:
            name = file.relative_to(root).as_posix()
            try:
                images[name] = fitted(upright(opened(file, name), name), model.spec.shape)
            except InvalidInput as error:
                log.warning("Skipped %s", error)
                errors[name] = str(error).removeprefix(f"{name}: ")
        if not images:
            raise InvalidInput(f"{path} holds no readable image")
        table, pixels = pl.DataFrame({"file": list(images)}), list(images.values())
        if isinstance(model, ImageClassifier):
            rows = np.stack(model.queue.submit(pixels).result())
            table = table.hstack(prediction_table(rows, model.spec.labels))
        else:
            scores = asyncio.run(model.scores(pixels, model.classes(None)))
            columns = pl.DataFrame([each.model_dump(exclude={"heat_map"}) for each in scores])
            table = table.hstack(columns).sort("anomaly", "bits_per_dim", descending=True)
    failed = pl.DataFrame({"file": list(errors), "error": list(errors.values())})
    return pl.concat([table, failed], how="diagonal") if errors else table
