"""The database's tables. A change here needs a migration and a new REVISION."""

from datetime import UTC, datetime

import sqlalchemy as sa

REVISION = "0001"
# Every revision has these, so they tell manyleaf's database from another program's.
FIRST_TABLES = frozenset({"alembic_version", "past_aliases", "leftovers"})


class UtcTime(sa.TypeDecorator[datetime]):
    """The column keeps no time zone, so UTC is taken off on the way in and put back after."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        # PostgreSQL would otherwise convert it to the session's zone.
        return value.astimezone(UTC).replace(tzinfo=None) if value else None

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


def now() -> datetime:
    return datetime.now(UTC)


metadata = sa.MetaData()

models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    # A counter rather than max(version), so that a number is never given out twice.
    sa.Column("last_version", sa.Integer, nullable=False),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.String(64), sa.ForeignKey("models.name"), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("file_key", sa.String(32), nullable=False),
    sa.Column("job", sa.String(32), unique=True),
    sa.Column("bytes", sa.BigInteger, nullable=False),
    sa.Column("sha256", sa.String(64), nullable=False),
    sa.Column("data_sha256", sa.String(64)),
    sa.Column("rows_sha256", sa.String(64)),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("used_at", UtcTime),
    sa.Column("recipe", sa.JSON),
    sa.Column("schema", sa.JSON, nullable=False),
    sa.Column("category_counts", sa.JSON, nullable=False),
    sa.Column("report", sa.JSON, nullable=False),
)

aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("model", sa.String(64), primary_key=True),
    sa.Column("alias", sa.String(64), primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"]),
)

# Where each alias pointed before, the latest last.
past_aliases = sa.Table(
    "past_aliases",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("model", sa.String(64), nullable=False, index=True),
    sa.Column("alias", sa.String(64), nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
)

# Files of versions that were deleted, or are not yet registered. No others are ever removed.
leftovers = sa.Table(
    "leftovers",
    metadata,
    sa.Column("file_key", sa.String(32), primary_key=True),
    sa.Column("due_at", UtcTime, nullable=False),
)

counters = sa.Table(
    "counters",
    metadata,
    sa.Column("name", sa.String(32), primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.String(32), nullable=False, unique=True),
    sa.Column("state", sa.String(16), nullable=False, index=True),
    sa.Column("name", sa.Text),
    sa.Column("bytes", sa.BigInteger),
    sa.Column("sha256", sa.String(64)),
    sa.Column("created_at", UtcTime, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.String(32), nullable=False, unique=True),
    sa.Column("kind", sa.String(16), nullable=False),
    sa.Column("model", sa.String(64), nullable=False),
    sa.Column("dataset", sa.String(32), nullable=False),
    sa.Column("validation_dataset", sa.String(32)),
    sa.Column("uses", sa.JSON, nullable=False),
    sa.Column("request_id", sa.String(128)),
    sa.Column("idempotency_key", sa.String(255), unique=True),
    sa.Column("request_sha256", sa.String(64)),
    sa.Column("status", sa.String(16), nullable=False, index=True),
    sa.Column("attempts", sa.Integer, nullable=False),
    # Only the attempt that holds this may change a running job.
    sa.Column("token", sa.String(32)),
    sa.Column("seconds", sa.Float, nullable=False),
    sa.Column("progress", sa.Float, nullable=False),
    sa.Column("version", sa.Integer),
    sa.Column("live_version", sa.Integer),
    sa.Column("live_reason", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("interruption", sa.Text),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("started_at", UtcTime),
    sa.Column("finished_at", UtcTime),
    sa.Column("training", sa.JSON),
    sa.Column("task", sa.JSON, nullable=False),
    sa.Column("data", sa.JSON),
    sa.Column("comparison", sa.JSON),
    sa.Column("result", sa.JSON),
)

curve_points = sa.Table(
    "curve_points",
    metadata,
    sa.Column("job", sa.String(32), sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("point", sa.JSON, nullable=False),
)

UNFINISHED = jobs.c.status.in_(["queued", "running"])


def count_one(connection: sa.Connection, name: str) -> None:
    update = counters.update().where(counters.c.name == name).values(value=counters.c.value + 1)
    if not connection.execute(update).rowcount:
        connection.execute(counters.insert().values(name=name, value=1))
