"""The page, in Chromium."""

import itertools
from pathlib import Path

from pages import data_of, find, text
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from bufferize import Options, bufferize
from bufferize.report import report

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "</script><img src=x onerror=alert(1)><!-- $title &amp;"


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

    find(page, "#egraph .link")[0].click()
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
    page.execute_script("document.getElementById('differences').replaceChildren()")
    differences = WebDriverWait(page, 30).until(lambda _: click("#front .point") or text(page, "#differences"))
    assert differences.startswith("bufferize '<input>'")


def test_text_of_the_input_stays_text(show, program):
    source = f"// {MARKUP}\n" + program.read_text().replace("@main", f'@"{MARKUP}"') + program.read_text()
    page = show(report(source, name=MARKUP))
    assert not find(page, "img") and page.title.startswith(MARKUP)
    assert all(MARKUP in text(page, part) for part in ("h1", "#input", "#output", "#entries", "#egraph", "#function"))


def test_a_long_program_shows_only_the_rows_in_view(show):
    body = "".join(f"%v{n + 1} = arith.addf %v{n}, %v0 : tensor<8xf32>\n" for n in range(150))
    source = f"func.func @main(%v0: tensor<8xf32>) -> tensor<8xf32> {{\n{body}return %v150 : tensor<8xf32>\n}}"
    page = show(report(source, Options(strategy="greedy", budget=0), runs=0))
    find(page, "#find")[0].send_keys("%v140 =", Keys.ENTER)
    assert text(page, "#input .picked").startswith("%v140 =") and "linalg.generic" in text(page, "#output .picked")
    assert len(find(page, ".row")) < 200

    # The chart moves to a buffer that is selected outside its view.
    page.execute_script("Plotly.relayout('buffers', {'xaxis.range': [-20, -10]})")
    find(page, "#buffers")[0].send_keys(Keys.END)
    WebDriverWait(page, 30).until(lambda _: page.execute_script("return byId('buffers').layout.xaxis.range[1] > 0"))


def test_a_program_without_tensors_has_a_page(show):
    assert "Nothing is allocated" in text(show(report("func.func @main() { return }")), "#buffers")


def test_buffers_that_are_live_together_do_not_overlap():
    source, options = (EXAMPLES / "training_step.mlir").read_text(), Options(strategy="greedy", budget=0, donate=[0])
    (chart,) = data_of(report(source, options, runs=0))["charts"]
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


LINKS = """\
#map = affine_map<(i, j) -> (i, j)>
func.func @main(%a: tensor<4x4xf32>, %n: index) -> tensor<4x4xf32> {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %e = tensor.empty() : tensor<4x4xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<4x4xf32>) -> tensor<4x4xf32>
  %m = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%z : tensor<4x4xf32>) -> tensor<4x4xf32>
  %x =
    linalg.exp ins(%m : tensor<4x4xf32>) outs(%e : tensor<4x4xf32>) -> tensor<4x4xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> tensor<4x4xf32> {  // {
    %u = tensor.insert %zero into %t[%i, %i] {note = "}"} : tensor<4x4xf32>
    scf.yield %u : tensor<4x4xf32>
  }
  return %r : tensor<4x4xf32>
}
"""


def test_each_line_belongs_to_the_op_that_spells_it():
    data = data_of(report(LINKS, runs=0))
    assert data["input"]["anchors"] == [0, 2, 3, 4, 5, 6, 7, 8, 10, 10, 11, 12, 13, 11, 15, 2]
    output = [(line.strip(), anchor) for line, anchor in zip(*data["output"].values(), strict=True)]
    assert [anchor for line, anchor in output if line == "}"][-3:] == [11, 2, 0]


def test_the_body_of_a_named_op_belongs_to_that_op():
    # The matmul reads through the transpose and the reshape, as a `linalg.generic` whose body no line spells.
    source = """func.func @main(%a: tensor<2x8x4xf32>, %w: tensor<8x8xf32>, %x: f32) -> tensor<8x8xf32> {
      %e = tensor.empty() : tensor<8x8xf32>
      %f = linalg.fill ins(%x : f32) outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>
      %g = tensor.empty() : tensor<8x2x4xf32>
      %t = linalg.transpose ins(%a : tensor<2x8x4xf32>) outs(%g : tensor<8x2x4xf32>) permutation = [1, 0, 2]
      %c = tensor.collapse_shape %t [[0], [1, 2]] : tensor<8x2x4xf32> into tensor<8x8xf32>
      %m = linalg.matmul ins(%c, %w : tensor<8x8xf32>, tensor<8x8xf32>) outs(%f : tensor<8x8xf32>) -> tensor<8x8xf32>
      return %m : tensor<8x8xf32>
    }"""
    output = data_of(report(source, runs=0))["output"]
    first = next(number for number, line in enumerate(output["lines"]) if "linalg.generic" in line)
    assert "arith.mulf" in output["lines"][first + 2] and output["anchors"][first : first + 6] == [7] * 6


def test_the_chart_follows_the_selection_into_a_callee(show):
    page = show(
        report(
            """func.func private @first(%a: tensor<64xf32>) -> f32 {
      %c0 = arith.constant 0 : index
      %all = arith.negf %a : tensor<64xf32>
      %x = tensor.extract %all[%c0] : tensor<64xf32>
      return %x : f32
    }
    func.func @main(%a: tensor<64xf32>) -> f32 {
      %x = call @first(%a) : (tensor<64xf32>) -> f32
      return %x : f32
    }""",
            Options(rewrite="none"),
            runs=0,
        )
    )
    chosen = Select(find(page, "#function")[0])
    assert chosen.first_selected_option.text == "@main" and "the callee has allocated it" in text(page, "#summit")
    find(page, "#find")[0].send_keys("negf", Keys.ENTER)
    assert chosen.first_selected_option.text == "@first" and "arith.negf, line 3" in text(page, "#summit .picked")
    assert "with the options that this page was made with" in text(page, "#differences")


def test_a_figure_for_an_assumed_size_is_marked(show):
    source = "func.func @main(%a: tensor<?xf32>) -> tensor<?xf32> { %0 = arith.negf %a : tensor<?xf32> return %0 : tensor<?xf32> }"
    page = show(report(source, runs=0))
    assert text(page, "#peak_bytes dd").startswith("~") and find(page, "#assumed")[0].is_displayed()
