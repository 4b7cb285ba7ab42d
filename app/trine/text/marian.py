"""Reads Marian checkpoints (Helsinki-NLP/opus-mt-*): configuration, languages and tensors."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from babel import Locale
from babel.core import get_global
from pydantic import BaseModel, PositiveInt, model_validator

from trine.errors import InvalidBundle
from trine.runtime.arrays import Array
from trine.text.spec import Architecture, Direction, TranslatorSpec, tag
from trine.text.weights import Weights

TOKENIZER, TOKENIZER_CONFIG, PIECES = "source.spm", "tokenizer_config.json", "vocab.json"
TARGET_TOKENIZER = "target.spm"
LONGEST_SOURCE = 160
NEVER = -1e4  # a logit; it fits float16
TAG = re.compile(r">>(\w+)<<")


class Config(BaseModel):
    """The fields that matter, with the defaults of `transformers.MarianConfig`."""

    model_type: Literal["marian"]
    activation_function: Literal["swish", "silu", "relu"]
    share_encoder_decoder_embeddings: Literal[True] = True
    tie_word_embeddings: Literal[True] = True
    scale_embedding: bool = False
    vocab_size: PositiveInt = 58101
    d_model: PositiveInt = 1024
    encoder_layers: PositiveInt = 12
    decoder_layers: PositiveInt = 12
    encoder_attention_heads: PositiveInt = 16
    decoder_attention_heads: PositiveInt = 16
    encoder_ffn_dim: PositiveInt = 4096
    decoder_start_token_id: int = 58100
    pad_token_id: int = 58100
    eos_token_id: int = 0

    @model_validator(mode="after")
    def _has_one_head_count(self) -> Self:
        if self.encoder_attention_heads != self.decoder_attention_heads:
            raise ValueError("different head counts in the encoder and the decoder")
        return self


class TokenizerConfig(BaseModel):
    source_lang: str | None = None
    target_lang: str | None = None
    separate_vocabs: Literal[False] = False


def read_vocabulary(path: Path, config: Config) -> list[str]:
    """The pieces by id. Marian's ids are not SentencePiece's."""
    pieces = [""] * config.vocab_size
    for piece, token in json.loads(path.read_bytes()).items():
        pieces[token] = piece
    pieces[config.pad_token_id] = ""
    return pieces


def _code(name: str) -> str:
    """`deu` is `de`, and `cmn_Hans` is `zh-hans`."""
    first, *rest = tag(name).split("-")
    alias = get_global("language_aliases").get(first, first) if len(first) == 3 else first
    return "-".join([alias, *rest])


def _languages(names: Iterable[str | None]) -> list[str]:
    """Of the first name that lists languages, and not a family such as `ROMANCE` or `mul`."""
    known = set(Locale("en").languages) - {"mul", "und", "mis"}
    for name in filter(None, names):
        codes = [_code(each) for each in re.split(r"[+,]", name.rpartition("/")[2])]
        if all(code.partition("-")[0] in known for code in codes):
            return codes
    return []


def read_directions(
    name: str,
    config: TokenizerConfig,
    pieces: Sequence[str],
    source: str | None,
    target: str | None,
) -> list[Direction]:
    """A model of several target languages is asked for each by a first token like `>>fra<<`."""
    named = re.search(r"opus-mt-(?:tc-(?:big|base)-)?(\w+)-(\w+)$", name)
    in_name = named.groups() if named else (None, None)
    sources = tag(source).split(",") if source else _languages([config.source_lang, in_name[0]])
    tags = {_code(found[1]): [at] for at, x in enumerate(pieces) if (found := TAG.fullmatch(x))}
    for code in sorted(tags, key=lambda code: (code != "zh-hans", code)):
        tags.setdefault(code.partition("-")[0], tags[code])  # `zh`, where all are regional
    if not tags:
        codes = [tag(target)] if target else _languages([config.target_lang, in_name[1]])
        tags = {code: [] for code in codes[:1]}
    if not sources or not tags:
        side = "target" if sources else "source"
        raise InvalidBundle(
            f"{name} does not list its {side} languages; give their codes, as in --{side} fr,es"
        )
    return [
        Direction(source=each.strip(), target=code, prefix=prefix)
        for each in sources
        for code, prefix in tags.items()
        if each != code
    ]


def read_spec(config: Config, directions: list[Direction]) -> TranslatorSpec:
    head_width = config.d_model // config.encoder_attention_heads
    architecture = Architecture(
        vocabulary=-(-config.vocab_size // 64) * 64,  # whole blocks, for the likeliest tokens
        width=config.d_model,
        heads=config.encoder_attention_heads,
        head_width=head_width,
        feed_width=config.encoder_ffn_dim,
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        norm="layer",
        norm_epsilon=1e-5,
        norm_first=False,
        activation="relu" if config.activation_function == "relu" else "swish",
        positions="sinusoidal",
        embedding_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        attention_scale=head_width**-0.5,
        start_token=config.decoder_start_token_id,
        end_token=config.eos_token_id,
    )
    return TranslatorSpec(
        family="marian",
        architecture=architecture,
        directions=directions,
        longest_source=LONGEST_SOURCE,
    )


def read_weights(path: Path, config: Config, shape: Architecture) -> dict[str, Array]:
    """The checkpoint's tensors under our names. Projections of the same input are stacked."""
    sources: dict[str, list[str]] = {"memory": []}
    for stack, layers in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        for index in range(layers):
            ours, layer = f"{stack}.{index}", f"model.{stack}.layers.{index}"
            sources[f"{ours}.attention.qkv"] = [f"{layer}.self_attn.{p}_proj" for p in "qkv"]
            sources[f"{ours}.attention.out"] = [f"{layer}.self_attn.out_proj"]
            sources[f"{ours}.attention_norm"] = [f"{layer}.self_attn_layer_norm"]
            sources[f"{ours}.up"], sources[f"{ours}.down"] = [f"{layer}.fc1"], [f"{layer}.fc2"]
            sources[f"{ours}.feed_norm"] = [f"{layer}.final_layer_norm"]
            if stack == "decoder":
                sources[f"{ours}.cross.query"] = [f"{layer}.encoder_attn.q_proj"]
                sources[f"{ours}.cross.out"] = [f"{layer}.encoder_attn.out_proj"]
                sources[f"{ours}.cross_norm"] = [f"{layer}.encoder_attn_layer_norm"]
                sources["memory"] += [f"{layer}.encoder_attn.{p}_proj" for p in "kv"]
    theirs = Weights(path)
    tensors = theirs.stacked(sources, ["weight", "bias"])
    # A checkpoint keeps its tied embedding under any of these names.
    tied = ("model.shared", "model.encoder.embed_tokens", "model.decoder.embed_tokens", "lm_head")
    table = theirs[next((f"{x}.weight" for x in tied if f"{x}.weight" in theirs), tied[0])]
    tensors["embedding.weight"] = np.pad(table, [(0, shape.vocabulary - len(table)), (0, 0)])
    bias = tensors["embedding.bias"] = np.full(shape.vocabulary, NEVER, np.float32)
    bias[: len(table)] = theirs["final_logits_bias"][0] if "final_logits_bias" in theirs else 0
    bias[config.pad_token_id] = NEVER  # each checkpoint's `bad_words_ids`
    return tensors
