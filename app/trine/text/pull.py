"""`trine pull`: a hub checkpoint becomes a bundle. Nothing in it is run."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import RemoteEntryNotFoundError
from pydantic import Field, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import save_file

from trine.errors import HubUnavailable, InvalidBundle, InvalidInput, explain
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle, Manifest, Provenance, assembling, seal
from trine.text import marian, t5
from trine.text.network import save_graphs
from trine.text.spec import TARGET_TOKENIZER, TOKENIZER, VOCABULARY, WEIGHTS, TranslatorSpec
from trine.text.tokenizer import Tokenizer

CONFIG, TENSORS, TORCH_TENSORS = "config.json", "model.safetensors", "pytorch_model.bin"
CONFIGS: TypeAdapter[t5.Config | marian.Config] = TypeAdapter(
    Annotated[t5.Config | marian.Config, Field(discriminator="model_type")]
)

Converted = tuple[TranslatorSpec, dict[str, Array]]


class MissingFile(InvalidBundle):
    pass


@dataclass(frozen=True)
class Checkpoint:
    location: str  # a folder or a hub id
    local: bool
    from_torch: Callable[[Path, Path], None] | None

    @property
    def name(self) -> str:
        return Path(self.location).resolve().name if self.local else self.location.split("/")[-1]

    @cached_property
    def _hub_fault(self) -> Exception | None:
        """Asked once, since a download would retry a hub that is down for half a minute."""
        try:
            get_hf_file_metadata(hf_hub_url(self.location, CONFIG))
        except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
            return error
        return None

    def fetch(self, file: str) -> Path:
        path = Path(self.location, file) if self.local else self._download(file)
        if not path or not path.is_file():
            raise MissingFile(f"{self.location} has no {file}")
        return path

    def _download(self, file: str) -> Path | None:
        cached_only = self._hub_fault is not None
        try:
            return Path(hf_hub_download(self.location, file, local_files_only=cached_only))
        except RemoteEntryNotFoundError:
            return None
        except Exception as error:
            cause = " ".join(str(self._hub_fault or error).split())[:300]
            raise HubUnavailable(f"cannot download {file} of {self.location}: {cause}") from None

    def tensors(self, scratch: Path) -> Path:
        try:
            return self.fetch(TENSORS)
        except MissingFile as error:
            if self.from_torch is None:
                raise MissingFile(
                    f"{error}; to read {TORCH_TENSORS} instead, install Trine's `train` extra"
                ) from None
        self.from_torch(self.fetch(TORCH_TENSORS), scratch)
        return scratch


def pull(
    location: str,
    models: Path,
    *,
    source: str | None = None,
    target: str | None = None,
    from_torch: Callable[[Path, Path], None] | None = None,
) -> Bundle:
    """Convert a hub id, or a folder of the same layout, into `models/<its last part>`."""
    checkpoint = Checkpoint(location, Path(location).is_dir(), from_torch)
    name, local = checkpoint.name, checkpoint.local
    if not local and (location.count("/") > 1 or location.startswith((".", "/", "~")) or not name):
        raise InvalidInput(f"{location} is neither a folder nor a hub id like google-t5/t5-small")
    with assembling(models / name) as folder:
        scratch = folder.with_name(f"{name}.safetensors")
        try:
            config = CONFIGS.validate_json(checkpoint.fetch(CONFIG).read_bytes())
            if isinstance(config, t5.Config):
                spec, tensors = _from_t5(checkpoint, config, folder, scratch)
            else:
                spec, tensors = _from_marian(checkpoint, config, folder, scratch, source, target)
            _check_shapes(tensors, spec)
        except ValidationError as error:
            raise InvalidBundle(
                "only original T5 and Marian checkpoints can be pulled, such as google-t5/t5-small "
                f"or Helsinki-NLP/opus-mt-en-es; {location} has {explain(error)}"
            ) from None
        except (SafetensorError, RuntimeError, TypeError, ValueError, LookupError) as error:
            raise InvalidBundle(f"cannot read the checkpoint {location}: {error}") from None
        save_file(tensors, folder / WEIGHTS)
        shutil.copymode(folder / TOKENIZER, folder / WEIGHTS)  # safetensors makes it private
        del tensors
        save_graphs(folder, spec.architecture)
        options = "".join(f" --{k} {v}" for k, v in (("source", source), ("target", target)) if v)
        provenance = Provenance(
            command=f"trine pull {name if local else location}{options}",
            credit=None if local else f"https://huggingface.co/{location}, under its own licence",
        )
        seal(folder, Manifest(task="translation", spec=spec.model_dump(), provenance=provenance))
    return Bundle.read(models / name)


def _from_t5(checkpoint: Checkpoint, config: t5.Config, folder: Path, scratch: Path) -> Converted:
    shutil.copyfile(checkpoint.fetch(t5.TOKENIZER), folder / TOKENIZER)
    spec = t5.read_spec(config, Tokenizer.read(folder))  # refuses before the large download
    return spec, t5.read_weights(checkpoint.tensors(scratch), spec.architecture)


def _from_marian(
    checkpoint: Checkpoint,
    config: marian.Config,
    folder: Path,
    scratch: Path,
    source: str | None,
    target: str | None,
) -> Converted:
    settings = checkpoint.fetch(marian.TOKENIZER_CONFIG).read_bytes()
    languages = marian.TokenizerConfig.model_validate_json(settings)
    pieces = marian.read_vocabulary(checkpoint.fetch(marian.PIECES), config)
    (folder / VOCABULARY).write_text(json.dumps(pieces, ensure_ascii=False), encoding="utf-8")
    shutil.copyfile(checkpoint.fetch(marian.TOKENIZER), folder / TOKENIZER)
    with suppress(MissingFile):  # serving does without it
        shutil.copyfile(checkpoint.fetch(marian.TARGET_TOKENIZER), folder / TARGET_TOKENIZER)
    Tokenizer.read(folder)
    directions = marian.read_directions(checkpoint.name, languages, pieces, source, target)
    spec = marian.read_spec(config, directions)
    return spec, marian.read_weights(checkpoint.tensors(scratch), config, spec.architecture)


def _check_shapes(tensors: dict[str, Array], spec: TranslatorSpec) -> None:
    shape = spec.architecture
    for name, expected in {
        "embedding.weight": (shape.vocabulary, shape.width),
        "memory.weight": (2 * shape.decoder_layers * shape.heads * shape.head_width, shape.width),
    }.items():
        if tensors[name].shape != expected:
            raise ValueError(f"{name} is {tensors[name].shape}, and {CONFIG} implies {expected}")
