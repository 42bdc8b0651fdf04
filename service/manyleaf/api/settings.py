"""The service's settings. Each is read from the variable MANYLEAF_<NAME>."""

import re

from pydantic import Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from manyleaf.api.limits import MIB, BodyLimits
from manyleaf.jobs.settings import JobSettings
from manyleaf.store.files import is_bucket


class Settings(BaseSettings, JobSettings, BodyLimits):
    model_config = SettingsConfigDict(
        env_prefix="MANYLEAF_", env_ignore_empty=True, hide_input_in_errors=True, frozen=True
    )

    host: str = Field(
        default="127.0.0.1", description="Address to listen on. Any but loopback needs an API key."
    )
    port: int = Field(
        default=8000, ge=0, le=65535, description="Port to listen on; 0 takes a free one."
    )
    models: str = Field(
        default="models",
        description="Folder for the registry, models and data sets; or an s3:// URL.",
    )
    api_key: SecretStr | None = Field(
        default=None, description="Bearer token required on every route but the health checks."
    )
    predict_key: SecretStr | None = Field(
        default=None, description="A second key, which may only predict and read metrics."
    )
    database_url: SecretStr | None = Field(
        default=None, description="PostgreSQL, for a repository that several machines share."
    )
    workers: int = Field(default=1, ge=1, le=256, description="Processes that answer requests.")
    model_cache_bytes: int = Field(
        default=2048 * MIB,
        ge=0,
        description="Memory for a worker's models. Versions with an alias stay, even beyond it.",
    )
    max_requests: int = Field(
        default=1024, ge=1, description="Requests that a worker has open; more get 503."
    )
    max_waiting: int = Field(
        default=32, ge=0, description="Large requests that wait for each stage; more get 503."
    )
    max_model_bytes: int = Field(default=1024 * MIB, gt=0, description="Largest uploaded model.")
    max_upload_bytes: int = Field(
        default=4096 * MIB, gt=0, description="Largest /datasets body, or multipart /train body."
    )
    body_timeout_seconds: float = Field(
        default=30, gt=0, description="Longest pause in sending a request or reading its answer."
    )
    max_explain_seconds: float = Field(
        default=30, gt=0, description="Longest time that one /explain request may compute."
    )
    drift_window_seconds: float = Field(
        default=3600, ge=0, le=1e9, description="How long a row counts for drift; 0 turns it off."
    )
    parse_timeout_seconds: float = Field(
        default=120, ge=0.001, le=1e6, description="Longest time to read one request's file."
    )

    @field_validator("port", mode="before")
    @classmethod
    def _service_link_is_no_port(cls, port: object) -> object:
        # Kubernetes sets MANYLEAF_PORT=tcp://10.0.0.1:80 for a Service named manyleaf. That is the
        # Service's port, which need not be the container's.
        is_link = isinstance(port, str) and port.startswith(("tcp://", "udp://", "sctp://"))
        return cls.model_fields["port"].default if is_link else port

    @field_validator("api_key", "predict_key")
    @classmethod
    def _blank_key_is_no_key(cls, key: SecretStr | None) -> SecretStr | None:
        # HTTP drops the spaces around a header value, so they cannot be part of a key.
        text = key.get_secret_value().strip() if key else ""
        return SecretStr(text) if text else None

    @field_validator("predict_key")
    @classmethod
    def _is_a_second_key(cls, key: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if key is not None and info.data.get("api_key") in (None, key):
            raise ValueError("it is a second key, so set MANYLEAF_API_KEY too, to another value")
        return key

    @field_validator("models", mode="before")
    @classmethod
    def _is_a_folder_or_a_bucket(cls, models: object) -> str:
        if "://" in str(models) and not is_bucket(str(models)):
            raise ValueError("give a folder, or a URL that starts with s3://")
        return str(models)

    @field_validator("database_url")
    @classmethod
    def _is_postgres(cls, url: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if url is None and info.data.get("concurrent_jobs") == 0:
            raise ValueError(
                "without it no other process can run jobs, so set MANYLEAF_CONCURRENT_JOBS above 0"
            )
        if url is not None and not re.match(r"postgres(ql)?(\+\w+)?://", url.get_secret_value()):
            raise ValueError(
                "give a postgresql:// URL, or unset it for SQLite in the models folder"
            )
        return url

    @property
    def database(self) -> str | None:
        return self.database_url.get_secret_value() if self.database_url else None
