"""report.py chromium|firefox PAGE CHECK...: runs each check on a newly loaded report.

A check is a function of this file or of usability.py.
Every check also fails on an error in the console, and on a request for anything but the page.
"""

import importlib
import json
import sys
from pathlib import Path

import usability


def shown(page):
    page.wait_for_selector("#timeline[aria-busy=false]")
    return [float(page.get_attribute("#shown", f"data-{end}")) for end in ("start", "end")]


def column(sheet, at):
    return sheet.locator(f"tbody tr:visible td:nth-child({at})").all_text_contents()


def text(page):
    print(page.inner_text("main"))


def keyboard(page):
    """From the top, with no mouse: to a sorted table."""

    def tab_to(selector):
        for _ in range(100):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    tab_to("th button")
    page.keyboard.press("Enter")
    assert page.locator("th[aria-sort]").count() == 1


def tables(page):
    kernels = page.locator("section:has(h2:text-is('Kernels'))")
    for title in ("Name", "Name", "Max", "Max"):
        kernels.get_by_role("button", name=title).click()
        print(*column(kernels, 1))
    kernels.get_by_role("searchbox").fill("RED")
    print(*column(kernels, 1), kernels.locator("output").inner_text())


def slow_steps(page):
    print(*(bar.get_attribute("title").split(":")[0] for bar in page.locator(".chart .slow").all()), sep=", ")
    whole = shown(page)
    page.locator(".chart .slow").first.click()
    page.wait_for_selector("#rows:focus")
    assert shown(page) != whole


def themes(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        return page.evaluate("() => getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] / 255")

    assert brightness("dark") < 0.2 and brightness("light") > 0.8
    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def flame(page):
    """Widens the planted function, and prints its caller."""
    hot = page.locator("#cpu .flame button", has_text="hot_function").first
    whole, before = page.locator("#cpu .flame").bounding_box()["width"], hot.bounding_box()["width"]
    assert 0.3 * whole < before < 0.9 * whole
    hot.click()
    assert abs(hot.bounding_box()["width"] - whole) < 2
    page.keyboard.press("ArrowUp")
    print(page.inner_text(":focus"))


def names(page):
    assert page.locator("script:not([type]), img").count() == 0
    ranges = page.locator("#table-nvtx-ranges")
    cells = column(ranges, 1)
    for shortened in ranges.locator(".name").all():
        shortened.click()
    assert page.locator("img").count() == 0
    print(json.dumps(cells + ranges.locator(".whole code").all_text_contents()))


browser, path, *checks = sys.argv[1:]
address = Path(path).as_uri()
with importlib.import_module(browser).open_tab((address, Path("notebook.html").resolve().as_uri())) as tab:
    for check in checks:
        tab.page.goto("about:blank")
        tab.page.goto(address)
        (globals().get(check) or getattr(usability, check))(tab.page)
    assert not tab.errors and not tab.refused, tab
