"""timeline.py chromium|firefox PAGE STEP...: takes these steps in turn on a report's timeline.

A step is the name of a function of this file, perhaps with a colon and its argument. What one returns is printed as a
line. The run fails on an error in the console, and on a request for anything but the page.
"""

import importlib
import io
import sys
from pathlib import Path

PAINTED_PIXELS = """canvas => canvas.getContext("2d").getImageData(140, 0, canvas.width, canvas.height).data
    .filter((_, at, all) => at % 4 === 0 && Math.abs(all[at] - all[at + 2]) > 30).length"""
IS_SEEN = """element => {
    const [own, frame] = [element, document.getElementById("scroller")].map(each => each.getBoundingClientRect());
    return own.height > 0 && own.top >= Math.max(0, frame.top) && own.bottom <= Math.min(innerHeight, frame.bottom)
        && own.left >= 0 && own.right <= innerWidth;
}"""
FACTS = """facts => facts.map(fact => [...fact.children].map(part => part.textContent))"""
HAS_TOUCH = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


def wait_until_loaded(page):
    page.wait_for_selector("#timeline[aria-busy=false]")


def view(page):
    return [float(page.get_attribute("#shown", f"data-{end}")) for end in ("start", "end")]


def span(page):
    start, end = view(page)
    return end - start


def middle_of(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def time_at(page, x):
    gutter, rows = (page.locator(selector).first.bounding_box() for selector in ("#titles .track", "#rows"))
    left = gutter["x"] + gutter["width"]
    return view(page)[0] + span(page) * (x - left) / (rows["x"] + rows["width"] - left)


def enter(page):
    page.locator("#timeline").evaluate("section => section.scrollIntoView()")
    page.focus("#rows")


def keys(page, names):
    for name in names.split():
        page.keyboard.press(name)


def press(page, name):
    page.locator("#timeline").get_by_role("button", name=name, exact=True).click()


def find(page, text):
    page.fill("#find", text)
    return found(page)


def found(page):
    return page.inner_text("#found")


def select(page, text):
    """Selects the next event that a search finds, and ends the search."""
    enter(page)
    page.fill("#find", text)
    keys(page, "Enter")
    page.fill("#find", "")
    page.focus("#rows")


def follow(page, selector):
    page.locator(selector).first.click()
    page.wait_for_selector("#rows:focus")


def open_address(page, fields):
    page.evaluate("fields => { location.hash = fields }", fields)
    page.wait_for_selector("#rows:focus")


def shown(page):
    return page.inner_text("#shown")


def selected(page):
    return page.text_content("#selection")


def name(page):
    return page.text_content("#panel-name")


def fact(page, term):
    """The lines of a term in the panel, with all that are folded."""
    while page.locator(".more-lines").count():
        page.locator(".more-lines").first.click()
    page.focus("#rows")
    return " | ".join(next(lines for own, *lines in page.locator("#panel dl > div").evaluate_all(FACTS) if own == term))


def text(page, selector):
    return " | ".join(page.locator(selector).all_text_contents())


def seen(page):
    """The groups whose titles are on the screen, and which ends of the selected event's arrow are."""
    groups = [title.text_content() for title in page.locator("#titles .group b").all() if title.evaluate(IS_SEEN)]
    return ", ".join(groups + [end for end in ("selected", "partner") if page.locator(f"#{end}").evaluate(IS_SEEN)])


def names(page):
    """The name of each event in the selected one's lane, from it on."""
    all_names = []
    while not all_names or all_names[-1] != name(page):
        all_names.append(name(page))
        keys(page, ".")
    assert page.locator("img").count() == 0
    return "\n".join(all_names)


def mouse(page):
    """Needs a selected event. A click selects it again, and neither a move, a drag nor a zoom loses it."""
    # The grid is grey.
    page.wait_for_function(f"() => ({PAINTED_PIXELS})(document.getElementById('rows')) > 0")
    wanted, (x, y) = selected(page), middle_of(page, "#selected")
    keys(page, "Escape")
    assert page.locator("#panel").is_hidden()
    page.mouse.move(x, y)
    tooltip = page.inner_text("#tooltip")
    page.mouse.click(x, y)
    assert selected(page) == wanted
    whole = span(page)
    press(page, "Zoom in")
    assert abs(2 * span(page) - whole) < 1

    x, y = middle_of(page, "#selected")
    grabbed = time_at(page, x)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 100, y, steps=4)
    page.mouse.up()
    assert abs(time_at(page, x - 100) - grabbed) < span(page) / 300
    assert selected(page) == wanted and page.locator("#panel").is_visible()
    return tooltip


def trackpad(page):
    """A pinch comes as small turns of the wheel with Ctrl. Together these spread the fingers to twice as far."""
    enter(page)
    (x, y), whole = middle_of(page, "#rows"), span(page)
    fixed = time_at(page, x)
    turn = {"deltaY": -6.9315, "ctrlKey": True, "clientX": x, "clientY": y, "bubbles": True, "cancelable": True}
    for _ in range(10):
        assert not page.locator("#rows").evaluate(
            "(rows, turn) => rows.dispatchEvent(new WheelEvent('wheel', turn))", turn
        )
    assert abs(time_at(page, x) - fixed) < whole / 300
    return f"{whole / span(page):.2f}"


def pinch(page):
    """Chromium only. Two fingers spread to three times as far, and not quite level."""
    enter(page)
    (x, y), whole, screen = middle_of(page, "#rows"), span(page), page.context.new_cdp_session(page)
    fixed = time_at(page, x + 30)
    for step, apart in enumerate(range(20, 61, 5)):
        fingers = [{"x": x + 30 + side * apart, "y": y + side * apart / 2, "id": side + 1} for side in (-1, 1)]
        screen.send("Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": fingers})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"() => shown.dataset.end - shown.dataset.start < {whole / 2.95}")
    assert abs(time_at(page, x + 30) - fixed) < whole / 100 and page.evaluate("() => visualViewport.scale") == 1
    return f"{whole / span(page):.1f}"


def phone(page):
    """Chromium only. Needs a selected event, which a tap selects again. Nothing is wider than the screen."""
    wanted, (x, y) = selected(page), middle_of(page, "#selected")
    keys(page, "Escape")
    page.touchscreen.tap(x, y)
    page.wait_for_selector("#panel")
    assert selected(page) == wanted
    rights = page.locator("#timeline :visible").evaluate_all(
        "all => all.filter(each => !each.closest('#titles')).map(each => each.getBoundingClientRect().right)"
    )
    assert max(rights) <= HAS_TOUCH["viewport"]["width"] and page.locator("#rows").bounding_box()["width"] > 330


def tab_to(page, selector):
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"Tab does not reach {selector}")


def wait_for(page, selector):
    page.wait_for_selector(selector)


def reload(page, section):
    """Needs a search, which the address gets last. Leaves for a section if one is given, and reloads."""
    page.wait_for_function("() => location.hash.includes('find=')")
    before = view(page), selected(page), found(page), text(page, "#titles > *")
    if section:
        page.click(f"nav a[href='#{section}']")
        page.wait_for_function("() => history.state")
    page.reload()
    wait_until_loaded(page)
    assert all(abs(now - then) <= 1 for now, then in zip(view(page), before[0], strict=True))
    assert (selected(page), found(page), text(page, "#titles > *")) == before[1:]


def copied(page):
    """Chromium only."""
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    keys(page, "c")
    page.wait_for_selector("#copy:text-is('Copied')")
    return page.evaluate("() => navigator.clipboard.readText()").strip()


def printed(page):
    """Chromium only, which prints a canvas's text as text. No sheet is blank, and each group is on one."""
    from pypdf import PdfReader

    sheets = [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
    assert all(sheet.strip() for sheet in sheets), sheets
    titles = page.locator("#titles .group").evaluate_all("titles => titles.map(title => title.title)")
    assert all(strip.evaluate(PAINTED_PIXELS) for strip in page.locator("#paper canvas").all())
    return f"{sum(title in ''.join(sheets) for title in titles)} of {len(titles)} groups"


browser, path, *steps = sys.argv[1:]
address = Path(path).as_uri()
options = HAS_TOUCH if {"phone", "pinch"} & set(steps) else {}
with importlib.import_module(browser).open_tab((address,), **options) as tab:
    tab.page.goto(address)
    wait_until_loaded(tab.page)
    for step in steps:
        function, *argument = step.split(":", 1)
        if (result := globals()[function](tab.page, *argument)) is not None:
            print(result)
    assert not tab.errors and not tab.refused, tab
