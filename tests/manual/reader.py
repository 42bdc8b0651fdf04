"""Runs samples as someone would who types them in, but against the test's own servers."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest import mock

from tests.api.serving import environment
from tests.jobs.processes import until
from tests.manual.pages import ROOT

BIN = Path(sys.executable).parent
ADDRESS = re.compile(r"\w+://[^\s/'\"]+|\b[a-z\d][\w.-]*:\d{2,5}\b|(?<=--url )\S+")
CURL_HTTP_ERROR = 22

# A command that would run for ever is stopped once it is ready. Exported variables carry over.
SHELL = r"""
set -aeuo pipefail
trap 'env -0 >.variables' EXIT
make() { echo "$FUNCNAME cannot run in a test; list the block in NOT_RUN" >&2; exit 1; }
pip() { make; }; docker() { make; }; sudo() { make; }
manyleaf() {
    [[ $1 == serve || $1 == worker ]] || { command manyleaf "$@"; return; }
    coproc { exec manyleaf "$@"; }
    local process=$COPROC_PID ready
    read -r ready <&"${COPROC[0]}"
    [[ $1 == worker ]] || curl --disable -sSf --retry 5 "${ready##* }/readyz" || ready=""
    kill "$process"
    wait "$process"
    [[ $ready == "manyleaf is "* ]]
}
"""


class Reader:
    """A folder like a fresh clone's, in which one page's variables last from block to block."""

    def __init__(self, folder, server, stand_ins=None):
        self.folder, self.server, self.names = folder, server, {}
        address = server.base_url.netloc.decode()
        self.stand_ins = {"localhost:8000": address, "127.0.0.1:8000": address} | (stand_ins or {})
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "models").symlink_to(server.models)
        (folder / ".venv").symlink_to(sys.prefix)
        # Whatever a sample names, curl can reach only this server.
        (folder / ".curlrc").write_text(f"fail-with-body\nshow-error\nconnect-to ::{address}\n")
        # A server that a sample starts gets a free port, and a folder that is not locked.
        self.variables = environment(folder / "other-models", url=f"http://{address}") | {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "CURL_HOME": str(folder),
            "no_proxy": "*",
            "NO_PROXY": "*",
        }

    def follow(self, blocks):
        for block in blocks:
            run = {"sh": self._run_shell, "python": self._run_python}[block.language]
            printed = run(block, self._redirected(block))
            if block.output and block.output.language == "json":
                assert shape(json.loads(block.output.code)) == shape(json.loads(printed)), printed
            elif block.output:
                assert printed == block.output.code, block.place
        # Accepting a job says little, and a failed one's events end like any other's.
        until(lambda: all(job["finished_at"] for job in self.server.get("/jobs").json()))
        assert [job["error"] for job in self.server.get("/jobs?status=failed").json()] == []

    def _redirected(self, block):
        code = block.code.replace("--host 0.0.0.0", "--host 127.0.0.1")
        for written, own in self.stand_ins.items():
            code = code.replace(written, own)
        for found in ADDRESS.findall(code):
            address = found.rpartition("://")[2]
            is_own = any(address in ADDRESS.search(own)[0] for own in self.stand_ins.values())
            assert is_own, f"{block.place} names {found}, which has no stand-in"
        assert not re.search(r"\b8000\b|0\.0\.0\.0", code), f"{block.place} would listen elsewhere"
        return code

    def _run_shell(self, block, code):
        done = subprocess.run(
            ["bash", "-c", SHELL + code],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        shows_problem = block.output and "urn:manyleaf:" in block.output.code
        expected = CURL_HTTP_ERROR if shows_problem else 0
        assert done.returncode == expected, f"{block.place}\n{done.stdout[-2000:]}\n{done.stderr}"
        if shows_problem:
            assert json.loads(done.stdout) == json.loads(block.output.code), done.stdout
        saved = (self.folder / ".variables").read_text().split("\0")[:-1]
        self.variables = dict(own.split("=", 1) for own in saved)
        return done.stdout

    def _run_python(self, block, code):
        # The blank lines make a traceback's line numbers the page's.
        program = compile("\n" * block.line + code, ROOT / block.page, "exec")
        with (
            chdir(self.folder),
            mock.patch.dict(os.environ, self.variables, clear=True),
            redirect_stdout(io.StringIO()) as printed,
        ):
            exec(program, self.names)
        return printed.getvalue()


def shape(value):
    """Keys, lengths and types. To JSON, 28 and 28.0 are alike."""
    if isinstance(value, dict):
        return {key: shape(own) for key, own in value.items()}
    if isinstance(value, list):
        return [shape(own) for own in value]
    return float if type(value) is int else type(value)
