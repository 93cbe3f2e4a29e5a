"""Tiles, recomputation and arithmetic, in `explain`, on the front and on the page."""

import json
import shlex

import pytest
from pages import find, text
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select

from bufferize import Options
from bufferize.research import explain, explore

# %a is needed at both ends, and is cheap to compute again.
SOURCE = """\
!t = tensor<32x32xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !t
  %z = linalg.fill ins(%zero : f32) outs(%e : !t) -> !t
  %a = linalg.exp ins(%x : !t) outs(%e : !t) -> !t
  %b = linalg.matmul ins(%a, %w : !t, !t) outs(%z : !t) -> !t
  %c = linalg.matmul ins(%b, %w : !t, !t) outs(%z : !t) -> !t
  %d = linalg.add ins(%c, %a : !t, !t) outs(%e : !t) -> !t
  return %d : !t
}
"""
GREEDY = "--strategy=greedy"
WHOLE = [GREEDY, "--without=chains", "--without=patches"]


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "skip.mlir").write_text(SOURCE)
    return path


def test_the_front_trades_the_peak_against_arithmetic(command, path):
    front = json.loads(command("explore", path, "--pareto", "--json", "--runs=2", *WHOLE)[1])
    lower, plain = front["plans"]
    assert (lower["figures"]["peak_bytes"], plain["figures"]["peak_bytes"]) == (8192, 12288)
    assert lower["figures"]["arithmetic"] - plain["figures"]["arithmetic"] == 32 * 32
    assert (lower["changes"][0]["site"]["op"], lower["changes"][0]["what"]) == ("linalg.exp", "is computed again")
    figures = json.loads(command(*shlex.split(lower["command"])[1:], "--stats=json")[2])
    assert (figures["peak_bytes"], figures["arithmetic_emitted"]) == (8192, lower["figures"]["arithmetic"])
    assert not front["proved"]


def test_explain_says_what_is_computed_again(command, path):
    printed = command("explain", path, "--memory-limit=9000", *WHOLE)[1]
    assert f"{path}:6:8: recompute: " in printed and "adds 1,024 scalar ops" in printed and "+0.8%" in printed


def test_the_ops_of_a_tile_loop_are_named_as_in_the_input():
    found, lines = explain(SOURCE, Options(memory_limit=6000, strategy="greedy")), SOURCE.splitlines()
    (loop,) = found.detours
    assert loop.kind == "tiles" and [site.location.line for site in loop.sites][-3:] == [7, 8, 9]
    sites = [*loop.sites, found.summit.site, *(one.site for one in (*found.entries, *found.summit.buffers))]
    assert all(site.op in lines[site.location.line - 1] for site in sites)


def test_no_list_of_restructured_plans_is_called_complete():
    assert not explore(SOURCE, Options(memory_limit=6000, budget=0), top=1).proved


def test_the_page_shows_the_tiles_that_stats_reports(show, command, path):
    figures = json.loads(command(path, "--memory-limit=6000", GREEDY, "--stats=json")[2])
    page = show(command("report", path, "--memory-limit=6000", GREEDY, "--runs=1")[1])
    (detour,) = figures["detours"]
    assert text(page, "#detours summary").endswith(detour.split(": ", 1)[1])
    assert text(page, "#arithmetic_emitted dd") == f"{figures['arithmetic_emitted']:,}"
    (loop,) = json.loads(command("explain", path, "--memory-limit=6000", GREEDY, "--json")[1])["detours"]
    marked = [int(row.get_attribute("data-line")) for row in find(page, '#input [data-detour="tiles"]')]
    assert marked == [site["location"][1] for site in loop["sites"]]
    find(page, "#find")[0].send_keys("linalg.add", Keys.ENTER)
    assert find(page, "#detours .picked") and "linalg.add" in text(page, "#output .picked")
    Select(find(page, "#traded")[0]).select_by_value("arithmetic")
    assert page.execute_script("return byId('front').data[1].y") == [figures["arithmetic_emitted"]]


def test_an_exported_program_is_explained_in_its_own_ops():
    source = """func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {
      %0 = stablehlo.negate %a : tensor<8xf32>
      return %0 : tensor<8xf32>
    }"""
    assert [entry.site.op for entry in explain(source).entries] == ["stablehlo.negate"]
    assert explore(source, pareto=True, runs=1).plans[0].statistics.peak_bytes == 32
