import shutil

import pytest

from bufferize.cli import main

# The first argument is read again after the update, so one copy remains.
PROGRAM = """\
func.func @main(%a: tensor<64xf32>, %x: f32, %i: index) -> (tensor<64xf32>, tensor<64xf32>) {
  %updated = tensor.insert %x into %a[%i] : tensor<64xf32>
  %sum = arith.addf %a, %updated : tensor<64xf32>
  %square = arith.mulf %sum, %sum : tensor<64xf32>
  return %square, %updated : tensor<64xf32>, tensor<64xf32>
}
"""


@pytest.fixture
def program(tmp_path):
    (path := tmp_path / "update.mlir").write_text(PROGRAM)
    return path


@pytest.fixture
def command(capsys):
    """Runs `bufferize` in this process, and gives its status, output and errors."""

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def browser():
    from selenium import webdriver  # The tests that need no browser also run where it is not installed.

    driver = shutil.which("chromedriver")
    assert driver, "these tests need Chromium and its driver: see .ci/run"
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--disable-gpu", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1280,1700"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture
def show(browser, tmp_path):
    from pages import errors_of, open_page

    def opened(html):
        (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
        return open_page(browser, path)

    yield opened
    assert errors_of(browser) == []
