"""What a text bundle says about itself, and the files that it holds."""

from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

WEIGHTS = "weights.safetensors"
TOKENIZER = "tokenizer.model"
TARGET_TOKENIZER = "target-tokenizer.model"  # Marian's; only fine-tuning reads it
VOCABULARY = "vocabulary.json"
ENCODER = "encoder.onnx"
DECODER = "decoder.onnx"

MOST_POSITIONS = 512
CHOICES = 12  # next tokens that the decoder offers for each row
MOST_BEAMS = 8


def tag(code: str) -> str:
    """The one spelling that codes are compared in: `pt_BR` is `pt-br`."""
    return code.lower().replace("_", "-")


def language(code: str) -> str:
    """`en-GB` and `en_US` are both `en`."""
    return tag(code).partition("-")[0]


class Architecture(BaseModel):
    """A Transformer with one embedding for input and output. A language model has no encoder.

    A layer has a bias if the weights hold one.
    """

    vocabulary: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    head_width: PositiveInt
    feed_width: PositiveInt
    encoder_layers: NonNegativeInt
    decoder_layers: PositiveInt
    recurrent: bool = False  # each layer is an LSTM, whose h and c are its key and value
    norm: Literal["layer", "rms"]
    norm_epsilon: float
    norm_first: bool = True  # before each sublayer, or else after its sum
    activation: Literal["relu", "swish"] = "relu"
    positions: Literal["sinusoidal", "relative", "none"]
    relative_buckets: PositiveInt = 32
    relative_distance: PositiveInt = 128
    embedding_scale: float = 1.0
    attention_scale: float = 1.0
    output_scale: float = 1.0
    start_token: int
    end_token: int

    @property
    def slot_width(self) -> int:
        """How many values one token's key and value have in a layer."""
        return 2 * self.heads * self.head_width

    def cache_names(self, kind: Literal["self", "cross"]) -> list[str]:
        """The decoder's inputs for one cache, in the order of the encoder's `memory`."""
        layers = range(self.decoder_layers if kind == "self" or self.encoder_layers else 0)
        return [f"{kind}.{layer}.{part}" for layer in layers for part in ("keys", "values")]

    def cached(self, tokens: int) -> int:
        """How many positions of its own cache the decoder has filled after that many tokens."""
        return min(tokens, 2) if self.recurrent else tokens


class Direction(BaseModel):
    source: str
    target: str
    prefix: list[int]  # the tokens that ask the model for this direction


class TranslatorSpec(BaseModel):
    family: Literal["trine", "t5", "marian"]
    architecture: Architecture
    directions: list[Direction]
    longest_source: PositiveInt  # in tokens; a longer sentence is translated in parts


class LanguageSpec(BaseModel):
    architecture: Architecture
    context: int = Field(ge=2, le=MOST_POSITIONS, description="The most tokens read at a time.")
