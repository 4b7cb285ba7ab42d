"""`trine pull`: a hub checkpoint becomes a bundle. Nothing in it is unpickled or run."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.numpy import save_file
from sentencepiece import SentencePieceProcessor

from trine.errors import HubUnavailable, InvalidBundle, InvalidInput
from trine.runtime.bundle import Bundle, Manifest, Provenance, assembling, seal
from trine.text import t5
from trine.text.network import save_graphs
from trine.text.spec import TOKENIZER, WEIGHTS


def pull(source: str, models: Path) -> Bundle:
    """Convert a hub id, or a folder of the same layout, into `models/<its last part>`."""
    local = Path(source).is_dir()
    name = Path(source).resolve().name if local else source.rpartition("/")[2]
    if not local and (source.count("/") > 1 or source.startswith((".", "/", "~")) or not name):
        raise InvalidInput(f"{source} is neither a folder nor a hub id like google-t5/t5-small")
    fetch = _from_folder if local else _from_hub
    with assembling(models / name) as folder:
        config = t5.read_config(fetch(source, t5.CONFIG))  # refuse before the large download
        shutil.copyfile(fetch(source, t5.TOKENIZER), folder / TOKENIZER)
        try:
            spec = t5.read_spec(config, SentencePieceProcessor(str(folder / TOKENIZER)))
            tensors = t5.read_weights(fetch(source, t5.TENSORS), spec.architecture)
        except (SafetensorError, RuntimeError, TypeError) as error:
            raise InvalidBundle(f"cannot read the checkpoint {source}: {error}") from None
        save_file(tensors, folder / WEIGHTS)
        shutil.copymode(folder / TOKENIZER, folder / WEIGHTS)  # safetensors makes it private
        del tensors
        save_graphs(folder, spec.architecture)
        provenance = Provenance(
            command=f"trine pull {name if local else source}",
            credit=None if local else f"https://huggingface.co/{source}, under its own licence",
        )
        seal(folder, Manifest(task="translation", spec=spec.model_dump(), provenance=provenance))
    return Bundle.read(models / name)


def _from_folder(folder: str, file: str) -> Path:
    if not (path := Path(folder, file)).is_file():
        raise InvalidBundle(f"{folder} has no {file}")
    return path


def _from_hub(repository: str, file: str) -> Path:
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
        cause = str(error).strip().partition("\n")[0]
        raise HubUnavailable(f"cannot download {file} of {repository}: {cause}") from None
