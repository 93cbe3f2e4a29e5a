"""What a reader needs of the page: marks in the right place, causes, and ways to get about. Few pages, in one browser."""

from dataclasses import asdict
from urllib.parse import unquote

import pytest
from pages import errors_of, find, open_page, text
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait
from support import EXAMPLES, main

from bufferize import Options
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.report import report
from bufferize.report.buffers import chart
from bufferize.research.bench import Bench
from bufferize.research.summit import highest

QUICK = Options(strategy="greedy", budget=0)
SCALARS = "\n".join(f"%s{n + 1} = arith.mulf %s{n}, %s{n} : f32" for n in range(60))
# Its two long stretches of scalar ops keep the ends of each listing, and of the loop, from being in view together.
SOURCE = main(f"""(%a: !v READ_ONLY, %x: !m READ_ONLY, %s0: f32, %n: index) -> (!v, !v, !m, !m)
    %part = tensor.extract_slice %x[0, 0] [15, 16] [1, 1] : !m to tensor<15x16xf32>
    %padded = tensor.pad %part low[1, 0] high[0, 0] {{
    ^bb0(%j: index, %k: index):
      tensor.yield %f0 : f32
    }} : tensor<15x16xf32> to !m
    %e = tensor.empty() : !v
    %looped = scf.for %i = %c0 to %n step %c1 iter_args(%t = %e) -> !v {{
      {SCALARS}
      %u = tensor.insert %s60 into %t[%i] : !v
      scf.yield %u : !v
    }}
    %inserted = tensor.insert_slice %a into %x[3, 0] [1, 16] [1, 1] : !v into !m  // {"." * 200} far to the right
    %z = arith.negf %a : !v
    return %looped, %z, %inserted, %padded : !v, !v, !m, !m""")


def line_of(words):
    return next(number for number, line in enumerate(SOURCE.splitlines(), 1) if words in line)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    step = (EXAMPLES / "training_step.mlir").read_text()
    (folder / "step.html").write_text(report(step, QUICK, runs=0, name="step.mlir"), encoding="utf-8")
    (folder / "small.html").write_text(report(SOURCE, QUICK, runs=0, name="f"), encoding="utf-8")
    return folder


@pytest.fixture
def visit(browser, paths):
    """A page that is open already stays as the last test has left it."""

    def visit(name, is_fresh=False):
        path = paths / f"{name}.html"
        return open_page(browser, path) if is_fresh or browser.current_url != path.as_uri() else browser

    yield visit
    assert errors_of(browser) == []


def is_in_view(page, pane, selector):
    script = """const [frame, box] = [arguments[0], `${arguments[0]} ${arguments[1]}`].map((s) => document.querySelector(s)?.getBoundingClientRect());
        return Boolean(box) && box.top >= frame.top && box.bottom <= frame.bottom && box.left < frame.right && box.left >= frame.left"""
    return page.execute_script(script, pane, selector)


def entry(page, kind, words):
    return find(page, f'#entries .{kind}[data-anchor="{line_of(words)}"]')[0]


def test_the_first_click_leaves_the_preselected_copy_open(visit):
    (opened, *_) = find(visit("small", is_fresh=True), "#entries .copy[open]")
    find(opened, "summary")[0].click()
    assert opened.get_attribute("open")
    find(opened, "summary")[0].click()
    assert not opened.get_attribute("open")


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ("tensor.pad", f"the copy would only move to 'tensor.extract_slice' at f:{line_of('%part =')}:"),
        ("tensor.insert_slice", "the source is the caller's %arg0, which cannot be moved"),
    ],
)
def test_a_reason_names_the_cause(visit, op, cause):
    page = visit("small")
    find(entry(page, "copy", op), "summary")[0].click()
    assert cause.lower() in text(page, "#entries .picked").lower()


def test_selecting_a_copy_brings_its_line_into_view(visit):
    page = visit("small")
    for op in ("tensor.pad", "tensor.insert_slice"):
        find(entry(page, "copy", op), "summary")[0].click()
        assert "memref.copy" in text(page, "#output .cursor") and is_in_view(page, "#output", ".cursor")


def test_the_link_to_a_loops_buffer_goes_to_its_allocation(visit):
    page = visit("small")
    next(link for link in find(page, "#summit .link") if link.text == f"scf.for, line {line_of('scf.for')}").click()
    assert "memref.alloc" in text(page, "#output .cursor") and is_in_view(page, "#output", ".cursor")


def test_a_match_is_marked_and_scrolled_to(visit):
    page = visit("small")
    find(page, "#input")[0].send_keys(Keys.HOME)
    find(page, "#find")[0].send_keys("FAR to the")
    assert text(page, "#input mark") == "far to the" and is_in_view(page, "#input", "mark")


def test_the_arrow_of_each_example_stands_at_its_peak(visit):
    page = visit("small")
    for path in sorted(EXAMPLES.glob("*.mlir")):
        bench = Bench.plan(load(path.read_text(), path.name, Stages()), QUICK)
        drawn = chart(highest(bench))
        arrows = page.execute_script("return arrows(arguments[0])", asdict(drawn))
        assert bool(arrows) == bool(bench.statistics.peak_bytes), path
        if not arrows:
            continue
        peak, *others = arrows
        assert peak["text"].startswith("peak"), path
        assert peak["y"] == drawn.allocated[int(peak["x"])] == bench.statistics.peak_bytes, path
        assert drawn.live[int((others or [peak])[0]["x"])] == max(drawn.live), path
        assert sum(buffer.bytes for buffer in drawn.peak.buffers) == drawn.live[int(peak["x"])], path


@pytest.mark.parametrize(("name", "title"), [("buffers", "The buffers of @main over time"), ("front", "Peak against")])
def test_a_saved_chart_has_a_title(visit, name, title):
    script = "Plotly.toImage(arguments[0], {format: 'svg'}).then(arguments[1])"
    saved = unquote(visit("step").execute_async_script(script, name))
    assert f">{title}" in saved and ", in step.mlir</text>" in saved


def test_costs_have_a_unit(visit):
    page = visit("step")
    assert "cost units" in text(page, "#cost") and "1,024 for a byte copied" in text(page, "#units")
    find(page, "#egraph .enode")[0].click()
    assert "cost unit" in text(page, "#option-note")


def test_a_long_list_is_one_tab_stop(visit):
    page = visit("step")
    script = """const all = [...document.querySelectorAll('button, summary, select, input, [tabindex]')];
        return all.slice(0, all.findIndex((one) => one.closest('#egraph'))).filter((one) => one.tabIndex >= 0 && one.checkVisibility()).length"""
    summaries = find(page, "#entries summary")
    assert page.execute_script(script) < 15 < len(summaries)
    summaries[0].send_keys(Keys.END)
    assert page.switch_to.active_element == summaries[-1]


def test_the_panes_stack_in_a_narrow_window(visit):
    page = visit("step")
    size = page.get_window_size()
    page.set_window_size(600, size["height"])
    try:
        source, output = (find(page, pane)[0].rect for pane in ("#input", "#output"))
        assert source["x"] == output["x"] and source["y"] < output["y"] and source["width"] > 500
    finally:
        page.set_window_size(size["width"], size["height"])


def test_after_back_the_dropdowns_agree_with_the_content(visit):
    page = visit("step")
    Select(find(page, "#filter")[0]).select_by_value("copy")
    page.execute_script("addEventListener('unload', () => {})")  # So that the browser keeps only the form's values.
    page.get("about:blank")
    page.back()
    WebDriverWait(page, 60).until(lambda _: find(page, "#buffers svg title"))
    is_filtered = Select(find(page, "#filter")[0]).first_selected_option.text == "copies"
    assert is_filtered == (not find(page, "#entries .allocation"))
