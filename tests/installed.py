"""Checks an installed manyleaf that has no extras. Run it with that environment's Python."""

import os
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import httpx
import numpy as np

import manyleaf


def check_service(url):
    X = np.random.default_rng(0).normal(size=(500, 2))
    with manyleaf.Client(url) as client:
        client.train("sum", np.c_[X, X.sum(axis=1)], ["column_3"], progress=False)
        assert abs(client.predict("sum", X)[:, 0] - X.sum(axis=1)).mean() < 0.1
        model = client.download("sum")
    pages = (
        "",
        "docs",
        "console/tabs/drift.js",
        "console/vendor/plotly.js",
        "console/vendor/swagger-ui.js",
    )
    for page in pages:
        httpx.get(f"{url}/{page}", trust_env=False).raise_for_status()
    return model


def message_of(call):
    try:
        call()
    except manyleaf.InputError as error:
        return str(error)
    return ""


def main():
    assert Path(manyleaf.__file__).is_relative_to(sys.prefix)
    assert files("manyleaf").joinpath("py.typed").is_file()
    command = [Path(sys.executable).with_name("manyleaf"), "serve", "--port", "0"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                model = check_service(server.stdout.readline().split()[-1])
            finally:
                server.terminate()
        assert "[onnx]" in message_of(lambda: model.to_onnx("sum.onnx"))
    print(f"the manyleaf in {sys.prefix} trains, predicts and has its console")


main()
