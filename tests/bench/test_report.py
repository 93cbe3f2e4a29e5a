"""The page, in Chromium."""

import itertools
import json
import re
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from bufferize import Options, bufferize
from bufferize.report import report

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "</script><img src=x onerror=alert(1)><!-- $title &amp;"


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    assert driver, "these tests need Chromium and its driver: see .ci/run"
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1500,1300"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture
def show(browser, tmp_path):
    def open_page(html):
        (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
        browser.get(path.as_uri())
        WebDriverWait(browser, 60).until(lambda _: find(browser, "#buffers .main-svg, #buffers .empty"))
        return browser

    yield open_page
    # A script's error would be here, and so would any request, which the page's policy refuses.
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def find(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def text(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((found) => found.textContent).join('\\n')"
    return page.execute_script(script, selector)


def data_of(html):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', html)[1])


def test_the_views_follow_one_selection(show, program):
    page = show(report(program.read_text()))
    assert "tensor.insert" in text(page, "#input .picked") and "memref.copy" in text(page, "#output .picked")
    assert "main/0.1/destination" in text(page, "#egraph .centre")
    assert "peak 256 B" in text(page, "#buffers") and find(page, "#front .point")

    next(button for button in find(page, "#entries .copy button") if button.text.startswith("read")).click()
    assert "arith.addf" in text(page, "#input .picked") and "linalg.generic" in text(page, "#output .picked")

    next(row for row in find(page, "#output .row") if "arith.mulf" in row.text).click()
    assert text(page, "#input .picked").lstrip().startswith("%square")
    assert "overwrite" in text(page, "#egraph .centre .chosen")

    find(page, "#egraph .eclass:not(.centre)")[0].click()
    assert "arith.addf" in text(page, "#input .picked")

    Select(find(page, "#filter")[0]).select_by_value("copy")
    assert len(find(page, "#entries details")) == 1


def test_the_charts_answer_clicks(show, program):
    page = show(report(program.read_text()))

    def click(selector):
        # Plotly draws its shapes anew at any time, so aim at the place and not at the element.
        script = "const r = document.querySelector(arguments[0]).getBoundingClientRect(); return [r.x + r.width / 2, r.y + r.height / 2]"
        actions = ActionChains(page)
        actions.w3c_actions.pointer_action.move_to_location(*page.execute_script(script, selector))
        actions.pause(0.2).click().perform()

    find(page, "#input .row")[4].click()
    assert "return" in text(page, "#input .picked")
    WebDriverWait(page, 30).until(lambda _: click("#buffers .point") or "tensor.insert" in text(page, "#input .picked"))
    assert (
        WebDriverWait(page, 30).until(lambda _: click("#front .point") or text(page, "#differences")).startswith("Cost")
    )


def test_text_of_the_input_stays_text(show, program):
    source = f"// {MARKUP}\n" + program.read_text().replace("@main", f'@"{MARKUP}"') + program.read_text()
    page = show(report(source, name=MARKUP))
    assert not find(page, "img") and page.title.startswith(MARKUP)
    assert all(MARKUP in text(page, part) for part in ("h1", "#input", "#output", "#entries", "#egraph", "#function"))


def test_a_long_program_shows_only_the_rows_in_view(show):
    body = "".join(f"%v{n + 1} = arith.addf %v{n}, %v0 : tensor<8xf32>\n" for n in range(150))
    source = f"func.func @main(%v0: tensor<8xf32>) -> tensor<8xf32> {{\n{body}return %v150 : tensor<8xf32>\n}}"
    page = show(report(source, Options(strategy="greedy", budget=0)))
    find(page, "#find")[0].send_keys("%v140 =", Keys.ENTER)
    assert text(page, "#input .picked").startswith("%v140 =") and "linalg.generic" in text(page, "#output .picked")
    assert len(find(page, ".row")) < 200


def test_a_program_without_tensors_has_a_page(show):
    assert "Nothing is allocated" in text(show(report("func.func @main() { return }")), "#buffers")


def test_buffers_that_are_live_together_do_not_overlap():
    source, options = (EXAMPLES / "training_step.mlir").read_text(), Options(strategy="greedy", budget=0, donate=[0])
    (chart,) = data_of(report(source, options))["charts"]
    assert max(chart["allocated"]) == bufferize(source, options).statistics.peak_bytes
    assert len(chart["rectangles"]) > 5
    for a, b in itertools.combinations(chart["rectangles"], 2):
        apart = a["offset"] + a["size"] <= b["offset"] or b["offset"] + b["size"] <= a["offset"]
        assert apart or a["end"] < b["start"] or b["end"] < a["start"]


def test_an_input_with_its_own_locations_is_linked_too(program):
    data = data_of(
        report(program.read_text().replace("[%i] : tensor<64xf32>", '[%i] : tensor<64xf32> loc("net.py":900:1)'))
    )
    copy = next(number for number, line in enumerate(data["output"]["lines"]) if "memref.copy" in line)
    assert data["reprinted"] and "tensor.insert" in data["input"]["lines"][data["output"]["anchors"][copy] - 1]


def test_a_windows_file_gives_the_same_page(command, program, tmp_path):
    clean = report(program.read_text(), name=str(program))
    program.write_text(program.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert command("report", program, "-o", tmp_path / "page.html")[0] == 0
    assert data_of((tmp_path / "page.html").read_text(encoding="utf-8")) == data_of(clean)


def test_a_failure_keeps_the_old_page(command, program, tmp_path):
    program.write_text("nonsense")
    (page := tmp_path / "page.html").write_text("old")
    status, _, errors = command("report", program, "-o", page)
    assert status == 1 and errors.startswith(f"{program}:1:1: error") and page.read_text() == "old"


def test_the_page_shows_each_rewrite_and_what_it_saves(show):
    source = """func.func @main(%x: tensor<64xf32>) -> tensor<4xf32> {
      %all = arith.negf %x : tensor<64xf32>
      %few = tensor.extract_slice %all[0] [4] [1] : tensor<64xf32> to tensor<4xf32>
      return %few : tensor<4xf32>
    }"""
    page = show(report(source))
    assert "narrow-computation" in text(page, "#rewrites") and "240 bytes of the peak" in text(page, "#rewrites")
    find(page, "#rewrites button")[0].click()
    assert "tensor.extract_slice" in text(page, "#input .picked")
    assert not find(show(report(source, Options(rewrite="none"))), "#rewritten")[0].is_displayed()
