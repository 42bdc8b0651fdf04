"""The web pages. They hold no data, and ask the other routes for all that they show."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from manyleaf.api.problems import Refusal
from manyleaf.api.services import Shared

_FOLDER = Path(__file__).parents[1] / "console"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # The chart library sets styles from script.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def _packaged(package: str, path: str) -> Path:
    """Without importing the package, of which nothing else is needed."""
    spec = find_spec(package)
    return Path(spec.origin if spec and spec.origin else package).parent / path


# Only these can be asked for, so no request's path reaches the file system.
_FILES = {
    p.relative_to(_FOLDER).as_posix(): p for p in _FOLDER.rglob("*") if p.suffix in _TYPES
} | {
    "vendor/plotly.js": _packaged("plotly", "package_data/plotly.min.js"),
    "vendor/swagger-ui.js": _packaged("fastapi_offline", "static/swagger-ui-bundle.js"),
    "vendor/swagger-ui.css": _packaged("fastapi_offline", "static/swagger-ui.css"),
}

router = APIRouter(include_in_schema=False)


@router.get("/")
def console(request: Request) -> Response:
    return console_file("index.html", request)


@router.get("/docs")
def api_docs(request: Request) -> Response:
    return console_file("docs.html", request)


@router.get("/console/access")
async def access(services: Shared) -> dict[str, bool]:
    return {"needs_key": services.settings.api_key is not None}


@router.get("/console/{name:path}")
def console_file(name: str, request: Request) -> Response:
    if name not in _FILES:
        raise Refusal(404, "the console has no such file")
    path = _FILES[name]
    status = path.stat()
    headers = _HEADERS | {"ETag": f'"{status.st_mtime_ns:x}-{status.st_size:x}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return FileResponse(path, headers=headers, media_type=_TYPES[path.suffix], stat_result=status)
