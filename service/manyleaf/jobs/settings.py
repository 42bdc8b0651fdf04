"""The settings of jobs."""

from pydantic import BaseModel, Field

from manyleaf.tables.limits import Limits


class JobSettings(BaseModel):
    concurrent_jobs: int = Field(
        default=1, ge=0, description="Jobs that this process runs at once."
    )
    max_queued_jobs: int = Field(default=100, ge=1, description="Jobs that may wait their turn.")
    training_niceness: int = Field(
        default=19, ge=0, le=19, description="How far below the server's priority jobs run."
    )
    max_job_seconds: float = Field(
        default=86_400, gt=0, description="Longest that a job may run, over all its attempts."
    )
    max_job_memory_bytes: int | None = Field(
        default=None,
        gt=0,
        description="Most memory for a job. By default, jobs share 80% of what there is.",
    )
    max_job_attempts: int = Field(
        default=3, ge=1, description="A job fails once it has been cut short this many times."
    )
    checkpoint_seconds: float = Field(
        default=30, ge=0, description="Least time between a training's checkpoints."
    )
    job_lease_seconds: float = Field(
        default=20,
        ge=0.1,
        le=86_400,
        description="Silence after which a shared worker's job is adopted.",
    )
    dask_scheduler: str | None = Field(
        default=None, description="The address of a Dask scheduler, for partitioned tables."
    )
    dask_tables: str | None = Field(
        default=None, description="The folder or URL under which Dask's workers find those tables."
    )
    keep_jobs_days: float = Field(
        default=30, gt=0, le=36_500, description="How long ended jobs and their files are kept."
    )


class WorkerStart(BaseModel):
    """The first and only message to the job worker. It answers whether it can run jobs."""

    models: str
    database_url: str | None
    settings: JobSettings
    limits: Limits
