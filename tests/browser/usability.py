"""Checks of report.py for the page of the trace that tests/html_usability.rs builds. Each prints what it found."""

import html
import io
import unicodedata
from pathlib import Path
from urllib.parse import unquote, urlparse

KERNELS = "#table-kernels"
PHONE = {"width": 390, "height": 800}
FOCUS_IS_SEEN = """() => {
    const box = document.activeElement.getBoundingClientRect();
    return document.activeElement !== document.body && box.width > 0 && box.right > 0 && box.left < innerWidth
        && box.bottom > 0 && box.top < innerHeight;
}"""
IS_IN_VIEW = "cell => cell.getBoundingClientRect().left >= 0 && cell.getBoundingClientRect().right <= innerWidth"


def tab_to(page, selector):
    for _ in range(100):
        page.keyboard.press("Tab")
        page.wait_for_function(FOCUS_IS_SEEN)
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"Tab does not reach {selector}")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)
        page.wait_for_function(FOCUS_IS_SEEN)


def source(page):
    return Path(unquote(urlparse(page.url).path)).read_text()


def search(page):
    kernels = page.locator(KERNELS)
    pasted = "void at::native::vectorized_elementwise_kernel<4, at::native::Op299Functor<float>, char*>(int, float*)"
    for wanted in (
        "GEMM|nccl",
        "Op29\\dF",
        "op299functor",
        pasted,
        "[memset]",
        "char*>(",
        "vectorized…Op7Fu",
        "absent",
    ):
        kernels.get_by_role("searchbox").fill(wanted)
        print(kernels.locator("output").inner_text())
    kernels.get_by_role("searchbox").fill("")
    while (more := kernels.locator(".more button")).inner_text() != "Show fewer":
        more.click()
    names = kernels.locator("tbody td:first-child").all_text_contents()
    print(len(names), "rows,", len(set(names)), "names")


def search_of_a_cut_table(page):
    ranges = page.locator("#table-nvtx-ranges")
    ranges.get_by_role("searchbox").fill("absent")
    print(ranges.locator("output").inner_text())


def drawn_as_written(page):
    """The script spells each figure as the rows for a reader without JavaScript do."""
    written, drawn = page.evaluate(
        """source => [new DOMParser().parseFromString(source, "text/html"), document]
            .map(page => [...page.querySelectorAll("td")].map(cell => cell.textContent))""",
        source(page),
    )
    assert len(drawn) > 100 and written == drawn, set(written) ^ set(drawn)


def whole_name(page):
    page.locator(KERNELS).get_by_role("searchbox").fill("Op299")
    tab_to(page, ".name")
    press(page, "Enter Tab Enter")
    print(page.evaluate("() => getSelection().toString()"))
    press(page, "Shift+Tab Enter")
    assert page.locator("tr.whole").count() == 0


def charts_by_keyboard(page):
    def readout(section):
        print(*page.locator(f"{section} .readout").first.locator("code, output").all_inner_texts(), sep=": ")

    page.focus("nav a[href='#steps']")
    press(page, "Enter")
    tab_to(page, ".chart a")
    readout("#steps")
    press(page, "Home ArrowRight")
    readout("#steps")
    tab_to(page, "circle")
    readout("#roofline")
    press(page, "ArrowRight")
    readout("#roofline")
    tab_to(page, ".memory input")
    for keys in ("Home", "End"):
        press(page, keys)
        print(page.inner_text(".moment").split(", ")[1], page.inner_text(".memory .legend small"))
    tab_to(page, ".flame button")
    # Within a widened box, the keys must not lead to its neighbours, which are out of sight.
    press(page, "ArrowDown ArrowDown Enter ArrowLeft ArrowRight ArrowUp ArrowDown ArrowDown ArrowRight ArrowLeft")
    readout("#code")
    press(page, "ArrowUp Escape ArrowLeft")
    readout("#code")


def phone(page):
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
    assert page.locator(".roofline .plot > svg").evaluate(IS_IN_VIEW)
    for table in page.locator("#tables .scrolls").all():
        cells = table.locator("tbody tr").first.locator("td")
        assert cells.first.evaluate(IS_IN_VIEW) and cells.nth(1).evaluate(IS_IN_VIEW), table.inner_text()
        table.evaluate("table => table.scrollTo(table.scrollWidth, 0)")
        assert cells.first.evaluate(IS_IN_VIEW) and cells.last.evaluate(IS_IN_VIEW), table.inner_text()
    page.set_viewport_size({"width": 1280, "height": 800})


def notebook(page):
    """In a sandboxed frame, a link leads to its place, and not away from the report."""
    frame = f'<iframe sandbox="allow-scripts" width="1200" height="700" srcdoc="{html.escape(source(page))}"></iframe>'
    around = Path("notebook.html").resolve()
    around.write_text(f'<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">{frame}')
    page.goto(around.as_uri())
    report = page.frame_locator("iframe")
    for _ in range(2):
        report.locator(".chart .slow").click()
        report.locator("#timeline :focus").wait_for()
    report.locator("nav a[href='#tables']").click()
    report.locator("#tables:focus").wait_for()
    assert report.locator("#tables").evaluate("tables => Math.abs(tables.getBoundingClientRect().top) < 100")
    report.locator(f"{KERNELS} .name").first.click()
    report.locator(f"{KERNELS} .copy").click()
    print(report.locator(f"{KERNELS} .copy").get_attribute("data-outcome"))


def printed(page):
    """Chromium only. No sheet of paper is blank, and each table has its last column and its rows, or says how many."""
    from pypdf import PdfReader

    sheets = [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
    assert all(sheet.strip() for sheet in sheets), sheets
    # A font may join letters, as in "fi".
    text = " ".join(unicodedata.normalize("NFKC", " ".join(sheets)).split())
    print(*(words in text for words in ("These are the first 250 of 303 rows.", "Op200Functor", "Written by")))
    # The width of A4 within its margins.
    page.set_viewport_size({"width": 703, "height": 800})
    page.emulate_media(media="print")
    page.evaluate("() => dispatchEvent(new Event('beforeprint'))")
    assert all(table.evaluate(IS_IN_VIEW) for table in page.locator("table").all())
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 1280, "height": 800})
