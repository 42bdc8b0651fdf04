"""An upload of other libraries' model files. It is read in a parser process."""

import io
from pathlib import PureWindowsPath

from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from manyleaf.api.problems import Refusal
from manyleaf.model.imports.importing import import_models, names_from_files
from manyleaf.model.model import Model


def imported(body: bytes, form_type: str, targets: list[str]) -> Model:
    """`form_type` is a form's Content-Type, or empty if the body is the one file."""
    if not form_type:
        return import_models(body, targets or None)
    fields: list[Field] = []
    files: list[File] = []
    try:
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(body)}
        parser = create_form_parser(
            {"Content-Type": form_type.encode("latin-1")}, fields.append, files.append, in_memory
        )
        parser.write(body)
        parser.finalize()
        targets += [(own.value or b"").decode() for own in fields]
    except (FormParserError, ValueError) as error:
        raise Refusal(400, f"the body is not a valid form: {error}") from None
    is_whole = body.rstrip().endswith(b"--")
    if not is_whole or {own.field_name for own in fields} - {b"targets"}:
        raise Refusal(
            422, "send a whole form, with a file for each model, and only targets beside them"
        )
    contents = [
        own.file_object.getvalue() for own in files if isinstance(own.file_object, io.BytesIO)
    ]
    paths = [PureWindowsPath((own.file_name or b"").decode(errors="replace")) for own in files]
    return import_models(contents, targets or None, names_from_files(paths))
