"""An upload of other libraries' model files. It is read in a parser process."""

import io
from pathlib import PureWindowsPath

from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from manyleaf.api.problems import Refusal
from manyleaf.model.imports.importing import import_models, names_from_files
from manyleaf.model.model import Model


def imported(body: bytes, form_type: str, options: dict[str, list[str]]) -> Model:
    """`form_type` is a form's Content-Type, or empty if the body is the one file. `options` has
    every option's values in the query, to which a form adds."""
    contents, usual_names = _read_form(body, form_type, options) if form_type else ([body], [])
    try:
        (missing,) = list(map(float, options["missing"])) or (None,)
    except ValueError:
        raise Refusal(422, "missing: give one number, such as -999", field="missing") from None
    return import_models(
        contents,
        options["targets"] or None,
        usual_names,
        missing=missing,
        category_columns=options["category_columns"] or None,
    )


def _read_form(
    body: bytes, form_type: str, options: dict[str, list[str]]
) -> tuple[list[bytes], list[str]]:
    """The files, and the targets' names that they suggest. Adds the fields to `options`."""
    fields: list[Field] = []
    files: list[File] = []
    try:
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(body)}
        parser = create_form_parser(
            {"Content-Type": form_type.encode("latin-1")}, fields.append, files.append, in_memory
        )
        parser.write(body)
        parser.finalize()
        pairs = [
            ((field.field_name or b"").decode(), (field.value or b"").decode()) for field in fields
        ]
    except (FormParserError, ValueError) as error:
        raise Refusal(400, f"the body is not a valid form: {error}") from None
    is_whole = body.rstrip().endswith(b"--")
    if not is_whole or dict(pairs).keys() - options.keys():
        problem = f"send a whole form, with a file for each model, and only {', '.join(options)}"
        raise Refusal(422, f"{problem} beside them")
    for name, value in pairs:
        options[name].append(value)
    contents = [
        own.file_object.getvalue() for own in files if isinstance(own.file_object, io.BytesIO)
    ]
    paths = [PureWindowsPath((own.file_name or b"").decode(errors="replace")) for own in files]
    return contents, names_from_files(paths)
