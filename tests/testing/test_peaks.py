import pytest

from bufferize import Options
from bufferize.testing.peaks import MODES, holding_program, printed_and_measured


@pytest.mark.parametrize("mode", MODES)
def test_no_printed_peak_is_below_the_measured_one(mode):
    options, seed = Options(budget=0, **MODES[mode]), list(MODES).index(mode)
    pairs = [printed_and_measured(holding_program(seed, 2 * n, 2), options, is_bounded=True) for n in range(10)]
    bounded = [(figures.peak_bytes, measured) for figures, measured in pairs if not figures.unbounded]
    assert all(printed >= measured for printed, measured in bounded)
    assert any(printed == measured > 0 for printed, measured in bounded)
