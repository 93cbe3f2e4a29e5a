"""Tiles, recomputation and arithmetic, in `explain`, on the front and on the page."""

import json
import shlex

import pytest
from pages import data_of, find, text
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select
from support import example

from bufferize import Options
from bufferize.inspection.egraph import egraph
from bufferize.report import report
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
    assert loop.kind == "tiles" and [site.location.line for site in loop.sites][-4:] == [7, 8, 9, 5]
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
    assert marked == sorted(site["location"][1] for site in loop["sites"])
    find(page, "#detours summary")[0].click()
    assert 5 in marked and "linalg.fill, line 5" in text(page, "#detours .link")
    find(page, "#find")[0].send_keys("linalg.add", Keys.ENTER)
    assert find(page, "#detours .picked") and "linalg.add" in text(page, "#output .picked")
    Select(find(page, "#traded")[0]).select_by_value("arithmetic")
    assert page.execute_script("return byId('front').data[1].y") == [figures["arithmetic_emitted"]]


def test_the_page_says_what_stops_a_lower_limit_and_each_of_its_decisions_can_be_pinned(show, command, path):
    given = (path, "--memory-limit=6000", GREEDY)
    lowest = json.loads(command(*given, "--objective=peak", "--stats=json")[2])["peak_bytes"]
    page = show(command("report", *given, "--runs=1")[1])
    assert text(page, "#limit-title") == "The limit of 6,000 bytes is met"
    assert f"The lowest peak found is {lowest:,} bytes" in text(page, "#limit") and lowest < 6000
    assert "4,096 of these bytes are results" in text(page, "#limit") and "--max-recompute=125" in text(page, "#limit")
    assert "4,096" in text(page, "#limit .figure").split()

    script = "return [...classes].flatMap(([name, { nodes }]) => nodes.filter((n) => n.chosen).map((n) => `${name}=${n.option}`))"
    pins = [f"--pin={pin}" for pin in page.execute_script(script)]
    assert any("_" in pin for pin in pins), "some are about the tile loop"
    assert command(*given, *pins)[:2] == command(*given)[:2]


def test_a_refused_limit_gives_the_page_of_the_lowest_plan_with_what_runs_twice(show, command, path):
    status, html, errors = command("report", path, "--memory-limit=5000", *WHOLE, "--runs=0")
    assert status == 0 and "warning: found no plan for 'main' within 5,000 bytes" in errors
    page = show(html)
    assert "5,000 bytes is refused" in text(page, "#limit-title") and "found is 8,192 bytes" in text(page, "#limit")
    assert "again before a late use: 'linalg.exp' in line 6" in text(page, "#detours summary")
    again = command(*shlex.split(text(page, "#differences .command"))[1:], "--stats=json")
    assert json.loads(again[2])["peak_bytes"] == 8192
    assert command("report", path, "--memory-limit=5000", *WHOLE, "--strict")[0] == 1


def test_a_limit_below_the_results_gives_a_page_that_names_the_setting(command, path):
    limit = data_of(command("report", path, "--memory-limit=1K", "--rewrite=none", "--runs=0", GREEDY)[1])["limit"]
    assert limit["refusal"] and any(line.startswith("--rewrite=none keeps") for line in limit["settings"])


def test_a_decision_of_a_rewritten_op_says_which_rewrite_it_needs(command, path):
    path.write_text("""func.func @main(%x: tensor<64xf32>) -> tensor<4xf32> {
      %all = arith.negf %x : tensor<64xf32>
      %few = tensor.extract_slice %all[0] [4] [1] : tensor<64xf32> to tensor<4xf32>
      return %few : tensor<4xf32>
    }""")
    exported = (egraph(path.read_text(), Options(strategy=one)).classes for one in ("optimal", "greedy"))
    pin = next(f"--pin={name}=new-buffer" for name in sorted(set.difference(*map(set, exported))) if "dest" in name)
    status, _, errors = command(path, GREEDY, pin)
    assert status == 1 and "it is about an op that a rewrite makes" in errors
    assert command(path, GREEDY, pin, *errors.rpartition("add ")[2].split())[0] == 0
    assert "follows from other decisions" in command(path, "--pin=main/1.2/reach=via")[2]


def test_the_default_page_of_a_model_tries_one_mild_limit():
    front = data_of(report(example("cnn"), Options(strategy="greedy", rewrite="none")))["front"]
    limit = front["given"]["figures"]["peak_bytes"] * 3 // 4
    assert front["runs"] == 1 and all(
        p["is_shown"] or f"--memory-limit={limit}" in p["command"] for p in front["plans"]
    )


def test_an_exported_program_is_explained_in_its_own_ops():
    source = """func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {
      %0 = stablehlo.negate %a : tensor<8xf32>
      return %0 : tensor<8xf32>
    }"""
    assert [entry.site.op for entry in explain(source).entries] == ["stablehlo.negate"]
    assert explore(source, pareto=True, runs=1).plans[0].statistics.peak_bytes == 32
