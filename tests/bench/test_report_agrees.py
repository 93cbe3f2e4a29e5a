"""The page of one network, in Chromium, beside what `--stats`, `explain` and `explore` print for it."""

import json
import shlex
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
from pages import errors_of, find, open_page, text
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import WebDriverWait

from bufferize.cli import main

CNN = Path(__file__).parents[2] / "examples/cnn.mlir"
GIVEN = (CNN, "--budget", "20", "--rewrite=none")


def printed(*words):
    with redirect_stdout(StringIO()) as output, redirect_stderr(output):
        assert main([str(word) for word in words]) == 0, output.getvalue()
    return json.loads(output.getvalue() or "null")


def number(figure):
    return int(figure.replace(",", ""))


def named(site):
    return f"{site['op']}, line {site['location'][1]}"


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    printed("report", *GIVEN, "--runs=2", "-o", path := tmp_path_factory.mktemp("report") / "cnn.html")
    yield open_page(browser, path)
    assert errors_of(browser) == []


@pytest.fixture(scope="module")
def explained():
    return printed("explain", *GIVEN, "--json")


def look_for(page, words):
    (field,) = find(page, "#find")
    field.send_keys(Keys.CONTROL, "a", Keys.NULL, words, Keys.ENTER)
    return text(page, "#input-matches")


def test_the_figures_are_those_of_stats(page, tmp_path):
    figures = printed(*GIVEN, "--stats=json", "-o", tmp_path / "out.mlir")
    shown = {one.get_attribute("id"): number(one.get_attribute("title")) for one in find(page, "#figures > div")}
    assert shown == {key: figures[key] for key in shown} and {"peak_bytes", "arena_live_bytes"} <= shown.keys()
    curves = page.execute_script("return Object.fromEntries(byId('buffers').data.map((one) => [one.name, one.y]))")
    assert (max(curves["allocated"]), max(curves["arena"])) == (figures["peak_bytes"], figures["arena_bytes"])
    assert all(live <= allocated for live, allocated in zip(curves["live"], curves["allocated"], strict=True))


def test_the_arrow_stands_where_most_bytes_are_live(page, explained):
    summit = explained["summit"]
    arrow = page.execute_script("return byId('buffers').layout.annotations.at(-1)")
    bars = page.execute_script("return byId('buffers').data.filter((one) => one.type === 'bar')")
    spans = [span for bar in bars for span in zip(bar["base"], bar["x"], bar["width"], strict=True)]
    live = [sum(size for start, steps, size in spans if start <= step < start + steps) for step in range(1000)]
    assert int(arrow["x"]) == live.index(max(live)) == summit["step"] != summit["peak_step"]
    assert arrow["y"] == max(live) == sum(buffer["bytes"] for buffer in summit["buffers"])
    for row, buffer in zip(find(page, "#summit .moment:last-child tbody tr"), summit["buffers"], strict=True):
        why = named(buffer["user"]) + " " + buffer["why"].split(" ", 3)[3]
        assert row.get_attribute("textContent") == f"{buffer['bytes']:,}{named(buffer['site'])}{why}"


def test_a_peak_apart_from_the_most_live_bytes_has_its_op_and_its_buffers(page):
    peak, live = page.execute_script("return byId('buffers').layout.annotations")
    curves = page.execute_script("return Object.fromEntries(byId('buffers').data.map((one) => [one.name, one.y]))")
    assert curves["allocated"][int(peak["x"])] == max(curves["allocated"]) > curves["allocated"][int(live["x"])]
    moment = find(page, "#summit .moment")[0]
    assert moment.text.startswith(f"Step {int(peak['x'])}, in ")
    assert sum(int(cell.text.replace(",", "")) for cell in find(moment, ".figure")) == curves["live"][int(peak["x"])]
    (link := find(moment, "p .link")[0]).click()
    assert link.text.partition(",")[0] in text(page, "#input .picked")


def test_the_entries_are_those_of_explain(page, explained):
    sizes = page.execute_script("return [...document.querySelectorAll('#entries summary b')].map((b) => b.title)")
    assert [*map(number, sizes)] == [entry["bytes"] for entry in explained["entries"]]
    for line, entry in zip(text(page, "#entries summary").splitlines(), explained["entries"], strict=True):
        assert line.endswith(named(entry["site"]))


def test_each_buffer_of_the_chart_opens_its_own_entry_by_keyboard(page, explained):
    wanted = {(named(e["site"]), e["bytes"]): e for e in explained["entries"] if e["kind"] == "allocation"}
    (chart,), seen = find(page, "#buffers"), set()
    for key in (Keys.HOME, *[Keys.RIGHT] * (len(wanted) - 1)):
        chart.send_keys(key)
        site, _, rest = text(page, "#buffer-note").partition(": ")
        seen.add(key := (site, number(rest.split()[0])))
        opened = text(page, "#entries details[open]")
        assert wanted[key]["identifier"] in opened and wanted[key]["reason"][1:] in opened
    assert seen == wanted.keys()


def test_the_front_is_that_of_explore_and_each_command_gives_its_point(page, tmp_path):
    front = printed("explore", *GIVEN, "--pareto", "--runs=2", "--json")
    plans = {plan["command"]: plan for plan in (*front["plans"], front["given"])}
    assert len(plans) > 1
    for number_, (row, (command, plan)) in enumerate(zip(find(page, "#points tbody tr"), plans.items(), strict=True)):
        find(page, "#front")[0].send_keys(Keys.RIGHT if number_ else Keys.HOME)
        assert text(page, "#differences .command") == command and "--budget=20" in command
        assert text(page, "#differences li").splitlines() == [
            f"{named(c['site'])} {c['what']}" for c in plan["changes"]
        ]
        figures = printed(*shlex.split(command)[1:], "--stats=json", "-o", tmp_path / "out.mlir")
        label, peak, arithmetic, _, copied, *_ = (cell.text for cell in find(row, "td"))
        assert [*map(number, (peak, arithmetic, copied))] == [
            figures[key] for key in ("peak_bytes", "arithmetic_emitted", "copied_bytes")
        ]
        assert ("shown" in label) == (command == front["given"]["command"]) != bool(plan["changes"])
    dots = page.execute_script("return byId('front').data.slice(0, 2).map((one) => one.x)")
    assert dots == [[plan["statistics"]["peak_bytes"] for plan in some] for some in (front["plans"], [front["given"]])]


def test_the_front_numbers_its_points_and_marks_the_selected_one(page):
    assert text(page, "#front .textpoint").split()[:2] == ["1", "2"]
    for key, number in ((Keys.HOME, 0), (Keys.RIGHT, 1)):
        find(page, "#front")[0].send_keys(key)
        script = f"const [all, , selected] = byId('front').data; return selected.x[0] === all.x[{number}]"
        WebDriverWait(page, 30).until(lambda _, script=script: page.execute_script(script))


def test_search_forgives_case_and_spaces_and_counts(page):
    lines = CNN.read_text().splitlines()
    pads = [str(n) for n, line in enumerate(lines, 1) if "tensor.pad" in line]

    def cursor():
        return find(page, "#input .cursor")[0].get_attribute("data-line")

    assert (look_for(page, " Tensor.PAD "), cursor()) == (f"1 of {len(pads)}", pads[0])
    find(page, "#find")[0].send_keys(Keys.SHIFT, Keys.ENTER)
    assert (text(page, "#input-matches"), cursor()) == (f"{len(pads)} of {len(pads)}", pads[-1])
    others = [str(n) for n, line in enumerate(lines, 1) if "18" in line and n != 18]
    assert (look_for(page, "18"), cursor()) == (f"1 of {len(others) + 1}", "18")
    find(page, "#find")[0].send_keys(Keys.ENTER)
    assert cursor() == others[0]
    assert look_for(page, "no such text") == "no match"


def test_an_op_without_code_clears_the_panes(page):
    look_for(page, "tensor.pad")
    assert find(page, "#entries details[open]") and find(page, "#output .picked")
    look_for(page, "tensor.empty")
    assert "became no code" in text(page, "#output-note") and "None for line" in text(page, "#entries-note")
    assert not find(page, "#entries details[open], #output .picked, #summit .picked")
    find(page, "#input")[0].send_keys(Keys.DOWN)
    assert "linalg.broadcast" in text(page, "#input .picked") and "linalg.broadcast" in text(page, "#output .picked")


def test_the_egraph_fits_its_pane_and_answers_the_keyboard(page):
    for op in ("tensor.concat", "linalg.conv_2d"):
        look_for(page, op)
        assert page.execute_script(
            "return [byId('egraph'), document.body].every((e) => e.scrollWidth <= e.clientWidth)"
        )
    find(page, "#egraph .link")[0].send_keys(Keys.TAB)
    option = find(page.switch_to.active_element, "span")[0].text
    assert f"={option} is" in text(page, "#option-note")
    titles = page.execute_script("return [...document.querySelectorAll('svg')].map((s) => s.firstChild?.textContent)")
    assert all(titles) and "The buffers of @main over time" in titles and any("options" in title for title in titles)
