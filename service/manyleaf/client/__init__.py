"""A client for a running service."""

from manyleaf.client.client import Client, Published
from manyleaf.client.connection import JobError, ServiceError

__all__ = ["Client", "JobError", "Published", "ServiceError"]
