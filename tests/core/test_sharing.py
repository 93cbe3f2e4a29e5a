"""Orders of axes, buffers that share bytes, and the program's own staging buffers; and the checker on each."""

import sys
from types import SimpleNamespace

import pytest
from sharing_cases import (
    PEEK,
    M,
    after_donated,
    cached,
    either_product,
    ragged_tiles,
    requantized,
    staged,
    stepped_rows,
    transposed_product,
)
from support import MATRIX, ROOT, ROW, checked

from bufferize import CheckError, Options, bufferize

sys.path.insert(0, str(ROOT / "benchmarks"))
from faults import faulty_bufferize

OVERWRITES_SOURCE = f"memref.store %f7, %source[%c0, %c0] : {M}"


def test_product_is_written_through_a_transposed_view():
    ran = checked(transposed_product())
    assert (ran.copied, ran.peak) == (0, MATRIX)
    assert "linalg.transpose" not in ran.output


def test_arms_share_one_buffer():
    ran = checked(either_product())
    assert (ran.allocations, ran.peak) == (2, 2 * MATRIX + ROW)


def test_scratch_of_varying_size_is_allocated_once():
    ran = checked(ragged_tiles())
    assert (ran.allocations, ran.peak) == (2, MATRIX + 6 * ROW)


@pytest.mark.parametrize(
    ("trips", "count", "copied"), [("%c4", 0, 0), ("%c3", 0, MATRIX), ("%n", 2, 0), ("%n", 1, MATRIX)]
)
def test_loop_in_a_parallel_iteration_swaps_two_buffers(trips, count, copied):
    ran = checked(stepped_rows(trips), {2: str(count)})
    assert (ran.copied, ran.peak) == (copied, ROW)


@pytest.mark.parametrize(("between", "buffers"), [("", 1), (OVERWRITES_SOURCE, 2)])
def test_staged_tile_is_copied_only_if_its_source_changes(between, buffers):
    ran = checked(staged(between))
    assert (ran.copied, ran.peak) == (buffers * MATRIX,) * 2


def test_tile_may_be_staged_by_a_linalg_copy():
    source = staged().replace(
        f"memref.copy %source, %local : {M} to {M}", f"linalg.copy ins(%source : {M}) outs(%local : {M})"
    )
    assert "linalg.copy" in source and checked(source).peak == MATRIX


def test_global_is_updated_in_place_unless_the_helper_loads_it():
    assert checked(cached()).copied == 0
    assert checked(cached(PEEK)).copied >= MATRIX


def test_accumulator_is_narrowed_over_itself():
    ran = checked(requantized())
    assert "convert-over-input" in ran.statistics.rules_chosen
    assert ran.peak <= 4096 + 256 < checked(requantized(), without=["convert-over-input"]).peak


@pytest.mark.parametrize("last", ["%p", "%late"])
def test_dead_bytes_of_a_donated_argument_hold_several_buffers(last):
    assert checked(after_donated(last)).peak == 0


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (stepped_rows("%c3"), "turns-are-miscounted"),
        (staged(OVERWRITES_SOURCE), "memrefs-never-change"),
        (cached(PEEK), "callees-touch-no-globals"),
        (requantized(), "results-start-at-their-inputs"),
        (after_donated("%late"), "arguments-die-on-entry"),
        (either_product(), "any-buffers-are-rivals"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_checker_finds_the_planted_fault(source, fault):
    with pytest.raises(CheckError):
        faulty_bufferize(fault, source)


def test_checker_finds_a_source_that_lies_in_the_wrong_order(monkeypatch):
    monkeypatch.setattr("bufferize.extract.decode._steps", lambda _: ())
    monkeypatch.setattr("bufferize.extract.decode.Box", SimpleNamespace(remap=lambda *_: None))
    with pytest.raises(CheckError):
        bufferize(transposed_product(), Options(without=["remap"]))
