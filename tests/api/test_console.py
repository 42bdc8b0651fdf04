"""The console in a real Chromium, which must be on the PATH."""

import re
import shutil
from contextlib import contextmanager
from typing import get_args

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from manyleaf.training.params import MetricName
from tests import problems
from tests.api.serving import problem, serving

pytestmark = pytest.mark.slow

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
SCRIPT, LINK = "<script>x</script>", '<a href="/">=1+1</a>'

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@contextmanager
def visiting(browser, server, expected=()):
    """A page that logs no error, and asks nothing of any other site."""
    faults, home = [], str(server.base_url)
    with browser.new_context(base_url=home) as context:
        page = context.new_page()
        page.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "request",
            lambda own: own.url.startswith((home, "blob:", "data:")) or faults.append(own.url),
        )
        page.goto("/")
        yield page
    assert len(faults) == len(expected), faults
    assert all(text in fault for text, fault in zip(expected, faults, strict=True)), faults


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).click()


def check_drawn(page, label, *texts):
    chart = page.get_by_role("img", name=label).first
    expect(chart.locator("svg.main-svg").first).to_be_visible()
    for text in texts:
        expect(chart).to_contain_text(text)
    expect(page.locator("main script, main svg a")).to_have_count(0)


@needs_chromium
def test_from_an_upload_to_an_explained_prediction_with_names_that_look_like_markup(
    browser, tmp_path
):
    table = problems.shop().rename({"heat": LINK, "ices": SCRIPT})
    table.write_csv(tmp_path / "my shop.csv", separator=";", decimal_comma=True)
    with (
        serving(tmp_path / "models", api_key="open") as server,
        visiting(browser, server, ["401"]) as page,
    ):
        for key, outcome in (("shut", "The server refused that key."), ("open", "No models yet")):
            page.get_by_label("Key").fill(key)
            click(page, "button", "Open the console")
            expect(page.get_by_text(outcome)).to_be_visible()

        click(page, "link", "Train a model")
        page.get_by_label("Table", exact=True).set_input_files(tmp_path / "my shop.csv")
        expect(page.get_by_label("Kind of day")).to_have_value("date")
        click(page, "button", "Train")
        expect(page.get_by_role("alert")).to_contain_text("at least one column")
        for target in (SCRIPT, "coats"):
            page.get_by_label(f"Predict {target}").check()
        click(page, "button", "Train")
        check_drawn(page, f"Loss of {SCRIPT}", "round")

        click(page, "link", "Open the model")
        expect(page.get_by_role("cell", name=SCRIPT)).to_be_visible()
        check_drawn(page, "Predicted against actual coats", "predicted")
        click(page, "link", "Importance")
        page.get_by_label("Table", exact=True).select_option(index=1)
        check_drawn(page, f"{SCRIPT} by")
        click(page, "button", "Permutation")
        check_drawn(page, "Importance of features", SCRIPT, LINK)
        click(page, "link", "Trees")
        check_drawn(page, "A tree", SCRIPT)

        click(page, "link", "Try a row")
        page.get_by_label(LINK).fill("31")
        row = server.get("/models/my-shop/typical").json() | {LINK: 31}
        answer = server.predict("my-shop", [row]).json()["predictions"][0][0]
        figure = page.locator("figure", has_text=SCRIPT)
        expect(figure.locator(".answer")).to_have_text(f"{answer:.4g}")
        expect(figure.locator("li").first).to_contain_text(f"{LINK} = 31")

        click(page, "link", "Drift")
        expect(page.get_by_text("Too few rows to judge")).to_be_visible()
        server.predict("my-shop", [row] * 300).raise_for_status()
        click(page, "button", "Refresh")
        expect(page.get_by_text("drifted, over 301 rows")).to_be_visible()
        check_drawn(page, "Distribution of town", "Oslo")

        click(page, "link", "API")
        expect(page.get_by_text("/explain", exact=True)).to_be_visible()


@needs_chromium
def test_one_output_and_a_hundred_and_promotion_between_them(browser, server):
    X = np.random.default_rng(0).normal(size=(200, 3))
    for Y in (X[:, 0], X[:, :1] * np.arange(1, 101)):
        server.publish("widths", problems.fit(X, Y, n_estimators=3)).raise_for_status()
    with visiting(browser, server, ["409", "404"]) as page:
        click(page, "link", "widths")
        expect(page.get_by_text("No rows were held out")).to_be_visible()
        check_drawn(page, "Loss of target")
        click(page, "link", "Versions")
        click(page, "button", "Promote")
        click(page, "button", "Do it anyway")
        expect(page.get_by_role("row", name="v2 live")).to_be_visible()

        page.goto("/#/models/widths/predict")
        expect(page.get_by_text("1 to 12 of 100")).to_be_visible()
        page.get_by_label("Find outputs").fill("target_100")
        expect(page.locator("figure")).to_have_count(1)
        page.goto("/#/models/absent")
        expect(page.get_by_role("alert")).to_contain_text("absent")


def test_only_the_consoles_own_files_are_served(server):
    page = server.get("/")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert server.get("/", headers={"If-None-Match": page.headers["ETag"]}).status_code == 304
    assert "//" not in server.get("/docs").text
    problem(server.get("/console/%2e%2e/routes/console.py"), 404)


def test_the_console_knows_which_way_every_metric_improves(server):
    script = server.get("/console/tabs/versions.js").text
    higher = re.findall(r'"(\w+)"', re.search(r"HIGHER_IS_BETTER = .*?;", script, re.DOTALL)[0])
    assert sorted([*higher, "rmse", "mae", "pinball", "log_loss"]) == sorted(get_args(MetricName))
