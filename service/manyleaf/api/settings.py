"""The service's settings. Each is read from the variable MANYLEAF_<NAME>."""

from pathlib import Path

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from manyleaf.api.limits import MIB, BodyLimits


class Settings(BaseSettings, BodyLimits):
    model_config = SettingsConfigDict(
        env_prefix="MANYLEAF_", env_ignore_empty=True, hide_input_in_errors=True, frozen=True
    )

    host: str = Field(
        default="127.0.0.1", description="Address to listen on. Any but loopback needs an API key."
    )
    port: int = Field(
        default=8000, ge=0, le=65535, description="Port to listen on; 0 takes a free one."
    )
    models: Path = Field(
        default=Path("models"), description="Folder for the registry, model files and data sets."
    )
    api_key: SecretStr | None = Field(
        default=None, description="Bearer token required on every route but the health checks."
    )
    database_url: SecretStr | None = Field(
        default=None, description="Must be unset: the registry is SQLite, in the models folder."
    )
    concurrent_jobs: int = Field(default=1, ge=1, description="Training jobs that run at once.")
    training_niceness: int = Field(
        default=19, ge=0, le=19, description="How far below the server's priority training runs."
    )
    max_upload_bytes: int = Field(
        default=4096 * MIB, gt=0, description="Largest /datasets body, or multipart /train body."
    )
    body_timeout_seconds: float = Field(
        default=30, gt=0, description="Longest pause while a request body arrives."
    )

    @field_validator("api_key")
    @classmethod
    def _blank_key_is_no_key(cls, key: SecretStr | None) -> SecretStr | None:
        # HTTP drops the spaces around a header value, so they cannot be part of a key.
        text = key.get_secret_value().strip() if key else ""
        return SecretStr(text) if text else None

    @field_validator("database_url")
    @classmethod
    def _refuse_another_database(cls, url: SecretStr | None) -> None:
        # Ignoring it would put the registry somewhere that the operator does not back up.
        if url is not None:
            raise ValueError("the registry is SQLite, in the models folder; unset this")
