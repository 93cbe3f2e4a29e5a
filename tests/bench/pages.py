"""Read the report page."""

import json
import re

from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait


def find(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def text(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((found) => found.textContent).join('\\n')"
    return page.execute_script(script, selector)


def data_of(html):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', html)[1])


def open_page(browser, path):
    browser.get(path.as_uri())
    WebDriverWait(browser, 60).until(lambda _: find(browser, "#buffers svg title, #buffers .empty"))
    return browser


def errors_of(browser):
    """A script's error would be here, and so would any request, which the page's policy refuses."""
    return [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
