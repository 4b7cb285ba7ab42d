"""The server's options. Each is also a `TRINE_*` environment variable."""

from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

Device = Literal["cpu", "cuda"]
DeviceChoice = Literal["auto", "cpu", "cuda"]
Precision = Literal["int8", "fp16", "fp32"]
PrecisionChoice = Literal["auto", "int8", "fp16", "fp32"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRINE_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    models: Path = Field(default_factory=lambda: user_data_path("trine") / "models")
    device: DeviceChoice = "auto"
    offline: bool = False
    threads: int | None = Field(default=None, ge=1)
    precision: PrecisionChoice = "auto"
    translators: dict[str, str] = Field(default_factory=dict)  # such as {"en-de": "my-model"}
    api_key: SecretStr | None = None
