"""The server's options. Each is also a `TRINE_*` environment variable."""

from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path
from pydantic import BaseModel, Field, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from trine.choices import DeviceChoice, PrecisionChoice

if TYPE_CHECKING:
    from trine.runtime.sessions import Runtime


class Key(BaseModel, extra="forbid"):
    key: SecretStr = Field(min_length=1)
    rate_limit: PositiveInt | None = None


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
    api_keys: dict[str, Key] = Field(default_factory=dict)  # by the name that logs show
    rate_limit: PositiveInt | None = None  # requests a minute, for each key
    cors_origins: list[str] = Field(default_factory=list)
    timeout: float = Field(default=3600, gt=0, le=1e9)  # seconds

    def runtime(self) -> Runtime:
        from trine.runtime.sessions import Runtime  # ONNX Runtime is slow to import

        return Runtime.choose(self.device, self.threads, self.precision)
