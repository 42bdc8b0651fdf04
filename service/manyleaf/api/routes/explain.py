"""POST /explain"""

import asyncio
import time
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from manyleaf.api.bodies import has_form, read_body, unwanted_form
from manyleaf.api.decoding import parse_explanation, parse_what_if
from manyleaf.api.openapi import EXPLAIN_BODY
from manyleaf.api.problems import Refusal, documented
from manyleaf.api.requests import ExplainOptions, ExplainQuery, PredictQuery
from manyleaf.api.services import Shared
from manyleaf.api.settings import Settings
from manyleaf.model import drivers
from manyleaf.store.loaded import Loaded

PATH = "/explain"
MOST_DRIVERS = 1_000_000
# Rows are taken in ever larger steps, for as long as a step is quicker than this.
_STEP_SECONDS = 0.1

router = APIRouter(tags=["prediction"])


class Explanation(BaseModel):
    model: str
    version: int
    outputs: list[str]
    explanations: list[list[drivers.Explained]] | list[list[drivers.WhatIf]] = Field(
        description="For each row, one for each output."
    )


@router.post(
    PATH,
    response_model=Explanation,
    responses=documented(400, 404, 408, 413, 415, 422),
    openapi_extra=EXPLAIN_BODY,
)
async def explain(
    request: Request, query: Annotated[ExplainQuery, Query()], services: Shared
) -> Response:
    """The features that moved each output most, for each row."""
    if has_form(request.scope):
        raise unwanted_form()
    settings, given = services.settings, query.model_dump(include={*request.query_params})
    if query.values is not None:
        given["values"] = parse_what_if(query.values)
    receive = services.within_limit(request.scope, request.receive)
    async with services.large_bodies:
        body = await read_body(receive)
        order = await asyncio.to_thread(parse_explanation, body, given, settings.max_json_depth)
        if order is None:
            reading = {name: given[name] for name in given.keys() & PredictQuery.model_fields}
            loaded, matrix, *_ = await services.parsers.prediction(body, PredictQuery(**reading))
        else:
            loaded = await asyncio.to_thread(services.catalog.get, order.model or "")
            matrix = await asyncio.to_thread(loaded.reader.matrix, order.rows, order.columns)
    del body
    values = order.values if order else given.get("values")
    async with services.explanations:
        answer = await asyncio.to_thread(_answer, loaded, matrix, order or query, values, settings)
    services.catalog.used[loaded.version.file_key] = time.perf_counter()
    return Response(answer, media_type="application/json")


def _answer(
    loaded: Loaded, matrix: Any, options: ExplainOptions, values: Any, settings: Settings
) -> bytes:
    if options.mode == "shap" and values is not None:
        raise Refusal(422, 'values: they are for the mode "what_if"; drop one', field="values")
    is_what_if = options.mode == "what_if" or values is not None
    question = drivers.Question(options.top, options.outputs, is_what_if, values)
    explainer, most = drivers.Explainer(loaded.model, question), settings.max_answer_values
    if (count := len(matrix) * explainer.drivers_for_a_row) > MOST_DRIVERS:
        detail = f"{count:,} drivers are over the limit of {MOST_DRIVERS:,}"
        raise Refusal(413, f"{detail}; send fewer rows, name fewer outputs, or lower top")
    if (cells := explainer.cells_for_a_row) > most:
        detail = f"one row takes {cells:,} values, over the limit of {most:,}"
        raise Refusal(
            413, f"{detail}; name features in values, or raise MANYLEAF_MAX_ANSWER_VALUES"
        )

    found: list[bytes] = []
    began, step = time.monotonic(), 16
    while True:
        before = time.monotonic()
        found += map(orjson.dumps, explainer.nested(matrix[len(found) : len(found) + step]))
        if len(found) == len(matrix):
            break
        if (now := time.monotonic()) - began > settings.max_explain_seconds:
            raise Refusal(
                413,
                f"only {len(found):,} rows were explained in {settings.max_explain_seconds:g} "
                "seconds; send fewer at once, or raise MANYLEAF_MAX_EXPLAIN_SECONDS",
            )
        step *= 2 if now - before < _STEP_SECONDS else 1
    head = {
        "model": loaded.version.model,
        "version": loaded.version.number,
        "outputs": explainer.outputs,
    }
    return b'%b,"explanations":[%b]}' % (orjson.dumps(head)[:-1], b",".join(found))
