"""Reads the hub's T5 checkpoints: their configuration, tensor names and task prompts."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, PositiveInt

from trine.errors import InvalidBundle
from trine.runtime.arrays import Array
from trine.text.spec import Architecture, Direction, TranslatorSpec
from trine.text.tokenizer import Tokenizer
from trine.text.weights import Weights

TOKENIZER = "spiece.model"
LONGEST_SOURCE = 160  # above any sentence of the WMT test sets


class Prompt(BaseModel):
    prefix: str = ""


class Config(BaseModel):
    """The fields that matter, with the defaults of `transformers.T5Config`."""

    model_type: Literal["t5"]
    feed_forward_proj: Literal["relu"] = "relu"
    tie_word_embeddings: Literal[True] = True
    scale_decoder_outputs: bool = True
    vocab_size: PositiveInt = 32128
    d_model: PositiveInt = 512
    d_kv: PositiveInt = 64
    d_ff: PositiveInt = 2048
    num_heads: PositiveInt = 8
    num_layers: PositiveInt = 6
    num_decoder_layers: PositiveInt | None = None
    relative_attention_num_buckets: PositiveInt = 32
    relative_attention_max_distance: PositiveInt = 128
    layer_norm_epsilon: float = 1e-6
    decoder_start_token_id: int = 0
    eos_token_id: int = 1
    task_specific_params: dict[str, Prompt] | None = Field(default=None)


def read_spec(config: Config, tokenizer: Tokenizer) -> TranslatorSpec:
    prompts = config.task_specific_params or {}
    directions = [
        Direction(source=pair[1], target=pair[2], prefix=tokenizer.encode(prompt.prefix))
        for task, prompt in prompts.items()
        if (pair := re.fullmatch(r"translation_([a-z]+)_to_([a-z]+)", task))
    ]
    if not directions:
        raise InvalidBundle("config.json names no translation task in `task_specific_params`")
    architecture = Architecture(
        vocabulary=config.vocab_size,
        width=config.d_model,
        heads=config.num_heads,
        head_width=config.d_kv,
        feed_width=config.d_ff,
        encoder_layers=config.num_layers,
        decoder_layers=config.num_decoder_layers or config.num_layers,
        norm="rms",
        norm_epsilon=config.layer_norm_epsilon,
        positions="relative",
        relative_buckets=config.relative_attention_num_buckets,
        relative_distance=config.relative_attention_max_distance,
        output_scale=config.d_model**-0.5 if config.scale_decoder_outputs else 1.0,
        start_token=config.decoder_start_token_id,
        end_token=config.eos_token_id,
    )
    return TranslatorSpec(
        family="t5", architecture=architecture, directions=directions, longest_source=LONGEST_SOURCE
    )


def read_weights(path: Path, shape: Architecture) -> dict[str, Array]:
    """The checkpoint's tensors under our names. Projections of the same input are stacked."""
    sources: dict[str, list[str]] = {"embedding": ["shared"], "memory": []}
    for stack, layers in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        first = f"{stack}.block.0.layer.0.SelfAttention"
        sources[f"{stack}_positions"] = [f"{first}.relative_attention_bias"]
        sources[f"{stack}_norm"] = [f"{stack}.final_layer_norm"]
        for index in range(layers):
            ours, block = f"{stack}.{index}", f"{stack}.block.{index}.layer"
            feed = f"{block}.{1 if stack == 'encoder' else 2}"
            sources[f"{ours}.attention_norm"] = [f"{block}.0.layer_norm"]
            sources[f"{ours}.attention.qkv"] = [f"{block}.0.SelfAttention.{p}" for p in "qkv"]
            sources[f"{ours}.attention.out"] = [f"{block}.0.SelfAttention.o"]
            sources[f"{ours}.feed_norm"] = [f"{feed}.layer_norm"]
            sources[f"{ours}.up"] = [f"{feed}.DenseReluDense.wi"]
            sources[f"{ours}.down"] = [f"{feed}.DenseReluDense.wo"]
            if stack == "decoder":
                sources[f"{ours}.cross_norm"] = [f"{block}.1.layer_norm"]
                sources[f"{ours}.cross.query"] = [f"{block}.1.EncDecAttention.q"]
                sources[f"{ours}.cross.out"] = [f"{block}.1.EncDecAttention.o"]
                sources["memory"] += [f"{block}.1.EncDecAttention.{p}" for p in "kv"]
    return Weights(path).stacked(sources, ["weight"])
