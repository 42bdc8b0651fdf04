"""Every fenced block of the manual is run as it is written, or is listed here with a reason."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.api.serving import seed, serving
from tests.backends import needs_servers, new_place
from tests.manual.pages import MARKDOWN, PAGES, ROOT, Block, blocks, prose, read
from tests.manual.reader import Reader

pytestmark = pytest.mark.slow

# By page, and by words that only this block of it holds.
NOT_RUN = {
    ("README.md", "make run"): "it installs; the script that it runs starts these tests' server",
    ("docs/model-format.md", "make fuzz"): ".ci/run runs it",
    ("docs/architecture.md", "first HTTP worker"): "it is a diagram",
    ("docs/deployment.md", "docker compose up"): "it needs a container engine",
    ("docs/deployment.md", "docker compose run"): "it needs a container engine, and root",
    ("docs/deployment.md", "--profile shared"): "it needs a container engine",
    ("docs/deployment.md", "--profile grafana"): "it needs a container engine",
}
ON_DASK = [("docs/python.md", "import distributed"), ("docs/python.md", '"partitioned"')]
ON_POSTGRES = [("docs/deployment.md", "postgresql://")]

needs_programs = pytest.mark.skipif(
    not (shutil.which("curl") and shutil.which("jq")), reason="the samples use curl and jq"
)


def chosen(keys):
    found = []
    for page, words in keys:
        (block,) = (block for block in blocks(page) if words in block.code)
        found.append(block)
    return found


def ordinary(page):
    apart = chosen([*NOT_RUN, *ON_DASK, *ON_POSTGRES])
    return [block for block in blocks(page) if block not in apart]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """What `make run` starts, after the README's samples, which the other pages build on."""
    quickstart = [sys.executable, str(ROOT / "examples/quickstart.py")]
    with serving(tmp_path_factory.mktemp("models"), quickstart) as server:
        next(line for line in server.process.stdout if line.startswith("Ctrl-C"))
        Reader(tmp_path_factory.mktemp("readme"), server).follow(ordinary("README.md"))
        yield server


@needs_programs
def test_the_readme_s_samples_train_a_model_that_knows_the_kiosk(server):
    answer = server.predict("sales", [{"temperature": 28, "weekend": 1}]).json()
    assert answer["predictions"][0] == pytest.approx([208, 104], abs=15)


@needs_programs
@pytest.mark.parametrize("page", [page for page in PAGES[1:] if ordinary(page)])
def test_a_page_s_samples_run_in_order(page, server, tmp_path):
    Reader(tmp_path, server).follow(ordinary(page))


@needs_programs
@pytest.mark.parametrize(
    ("code", "output", "message"),
    [
        ("curl -s localhost:8000/absent | jq .\ntrue", None, "returned error: 404"),
        ("make docs", None, "list the block in NOT_RUN"),
        ("curl localhost:8000/v2", '{"name": "manyleaf"}', "extensions"),
    ],
)
def test_a_wrong_sample_fails(code, output, message, server, tmp_path):
    shown = output and Block("README.md", 5, "json", output)
    with pytest.raises(AssertionError, match=message):
        Reader(tmp_path, server).follow([Block("README.md", 1, "sh", code, shown)])


@pytest.mark.shared
@needs_programs
def test_the_dask_samples_run_on_a_cluster(tmp_path):
    import dask.dataframe as dd
    import distributed

    dd.read_csv(ROOT / "examples/sales.csv").repartition(npartitions=4).to_parquet(
        tmp_path / "tables/sales", write_index=False
    )
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, scheduler_kwargs=scheduler, **settings) as cluster:
        address = cluster.scheduler_address
        dask = {"dask_scheduler": address, "dask_tables": tmp_path / "tables"}
        with serving(tmp_path / "served", **dask) as server:
            Reader(tmp_path, server, {"tcp://scheduler:8786": address}).follow(chosen(ON_DASK))
            assert server.get("/models/sales").json()["outputs"] == ["ices", "coffees"]


@pytest.mark.shared
@needs_servers
@needs_programs
def test_the_sample_for_several_machines_moves_a_folder_and_starts_both_processes(shop, tmp_path):
    with new_place("shared") as place, serving(tmp_path / "served") as server:
        stand_ins = {
            "postgresql://user:password@host/manyleaf": place.database_url,
            "s3://bucket/prefix": place.models,
        }
        reader = Reader(tmp_path, server, stand_ins)
        # The folder to move must have no server.
        (tmp_path / "models").unlink()
        seed(tmp_path / "models", shop=[shop[0]])
        reader.follow(chosen(ON_POSTGRES))
        with serving(**place.settings) as replica:
            assert [model["name"] for model in replica.get("/models").json()] == ["shop"]


@pytest.mark.parametrize("page", PAGES)
def test_every_block_is_a_sample_or_its_output_or_is_listed(page):
    assert not re.search("```|~~~", prose(page)), "a fence is indented, or is not a plain one"
    assert [b.place for b in ordinary(page) if b.language not in ("sh", "python")] == []


@pytest.mark.parametrize("block", chosen(NOT_RUN), ids=lambda block: block.place)
def test_a_block_that_is_not_run_is_a_diagram_or_valid_shell(block):
    if block.language != "text":
        assert subprocess.run(["bash", "-n"], input=block.code, text=True).returncode == 0


def test_every_make_target_and_extra_that_is_named_exists():
    text = "\n".join(map(read, MARKDOWN))
    rules = re.findall(r"^([a-z-]+):", read("Makefile"), re.MULTILINE)
    assert (
        {"run"}
        < set(re.findall(r"(?:^|`)make ([a-z-]+)(?=`|$| +[#A-Z[])", text, re.M))
        <= set(rules)
    )
    extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
    assert {"onnx"} < set(re.findall(r"pip install '\.\[(\w+)\]'", text)) <= extras.keys()


COMPOSE_COMMANDS = [
    line
    for block in chosen(NOT_RUN)
    for line in re.findall(r"^docker compose (.*)", block.code, re.MULTILINE)
]


@pytest.mark.parametrize("command", COMPOSE_COMMANDS)
def test_a_compose_command_names_real_profiles_and_services(command):
    services = yaml.safe_load(read("docker-compose.yml"))["services"]
    profiles = set(re.findall(r"--profile (\S+)", command))
    assert profiles <= {name for own in services.values() for name in own.get("profiles", ())}
    action, *named = shlex.split(re.sub(r"(--profile|-v) \S+|--\S+", "", command))
    assert set(named[:1] if action == "run" else named) <= services.keys()


@pytest.mark.skipif("COMPOSE" not in os.environ, reason="COMPOSE names no Compose program")
@pytest.mark.parametrize("command", COMPOSE_COMMANDS)
def test_compose_knows_a_command_s_flags(command):
    # Asked for help, Compose parses the flags and calls no engine.
    words, count = re.subn(r"\b(up|run)\b", r"\1 --help", command, count=1)
    assert count == 1
    done = subprocess.run(shlex.split(f"{os.environ['COMPOSE']} {words}"), capture_output=True)
    assert done.returncode == 0, done.stderr
