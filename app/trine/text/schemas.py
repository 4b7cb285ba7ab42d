"""The bodies of `/v1/translate`."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, StringConstraints

from trine.runtime.schemas import ModelReply, ModelRequest
from trine.text.markup.reader import Format
from trine.text.spec import MOST_BEAMS

MOST_TERMS = 20_000
MOST_TEXTS = 20_000
MOST_CHARACTERS = 2_000_000
MOST_TEXT_BYTES = 32 * 2**20  # JSON may spend twelve bytes on a character


def checked_texts(value: Any) -> str | list[str]:
    """Written out because a union would report a fault once for each of its sides."""
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list):
        raise ValueError("should be a string or a list of strings")
    if len(texts) > MOST_TEXTS:
        raise ValueError(f"{len(texts):,} texts are over the limit of {MOST_TEXTS:,}")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"item {index} should be a string")
    if (length := sum(map(len, texts))) > MOST_CHARACTERS:
        raise ValueError(f"{length:,} characters are over the limit of {MOST_CHARACTERS:,}")
    return value if isinstance(value, str) else texts


Texts = Annotated[
    str | list[str], PlainValidator(checked_texts, json_schema_input_type=str | list[str])
]
Language = Annotated[str, Field(min_length=1, max_length=35), AfterValidator(str.lower)]


Term = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f-\x9f]+$"
    ),
]


class TranslateOptions(ModelRequest):
    most_bytes = MOST_TEXT_BYTES

    source: Language = Field(description="A language code, such as `en` or `en-GB`, or `auto`.")
    target: Language
    beams: int = Field(default=1, ge=1, le=MOST_BEAMS, description="1 is greedy search.")
    glossary: dict[Term, Term] = Field(
        default_factory=dict, max_length=MOST_TERMS, description="Each term's translation."
    )


class TranslateRequest(TranslateOptions):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"text": "The house is small. I like it.", "source": "en", "target": "de"}]
        }
    )

    text: Texts = Field(description="Paragraphs are split into sentences; whitespace is kept.")
    format: Format = "text"
    stream: bool = Field(default=False, description="Send each sentence as a server-sent event.")

    @property
    def texts(self) -> list[str]:
        return [self.text] if isinstance(self.text, str) else self.text


class Translation(BaseModel):
    text: str
    confidence: float = Field(
        description="From 0 to 1: the geometric mean token probability of the weakest sentence."
    )
    warnings: list[str] = Field(description="Each starts with its kind and a colon.")
    source: str = Field(description="The language that was given or detected.")


class TranslateReply(ModelReply):
    translations: list[Translation] = Field(description="In the order of the input.")


class Delta(BaseModel):
    index: int = Field(description="Which text this continues.")
    text: str
