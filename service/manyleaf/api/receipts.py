"""What a request for a job is known by, so that sending it twice makes one job."""

import hashlib
import json
from typing import Annotated

from fastapi import Header, Response

from manyleaf.jobs.job import Job
from manyleaf.jobs.records import Receipt
from manyleaf.logs import request_id

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="A repeat of the same request with this key gets the first one's job.",
    ),
]


def receipt_for(key: str | None, *request: object) -> Receipt:
    digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
    return Receipt(request_id.get(), key, digest)


def accepted(job: Job, response: Response) -> Job:
    response.headers["Location"] = f"/jobs/{job.id}"
    return job
