"""The bodies of `/v1/text/generate` and `/v1/text/score`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from trine.runtime.schemas import ModelReply, ModelRequest, SeededRequest
from trine.text.schemas import MOST_CHARACTERS, MOST_TEXT_BYTES, Texts

MOST_NEW_TOKENS = 4096


class GenerateRequest(SeededRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"prompt": "I think", "seed": 7}]})
    most_bytes = MOST_TEXT_BYTES

    prompt: str = Field(
        default="", max_length=MOST_CHARACTERS, description="Its last line is continued."
    )
    temperature: float = Field(default=1, ge=0, le=5, description="0 takes the likeliest token.")
    top_p: float = Field(
        default=1, gt=0, le=1, description="Draw from the fewest tokens that hold this probability."
    )
    max_tokens: int = Field(default=256, ge=1, le=MOST_NEW_TOKENS)
    stream: bool = Field(default=False, description="Send each piece as a server-sent event.")


class GenerateReply(ModelReply):
    text: str = Field(description="What follows the prompt, with any space before it.")
    seed: int
    stopped: Literal["end", "max_tokens"]


class Piece(BaseModel):
    text: str


class TextScoreRequest(ModelRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"text": ["I am.", "Am I am."]}]})
    most_bytes = MOST_TEXT_BYTES

    text: Texts = Field(description="Each line is read on its own, with its end.")


class TextScore(BaseModel):
    perplexity: float = Field(description="exp(−log_probability / tokens). Lower is more usual.")
    log_probability: float = Field(description="In nats.")
    tokens: int


class TextScoreReply(ModelReply):
    scores: list[TextScore] = Field(description="In the order of the input.")
