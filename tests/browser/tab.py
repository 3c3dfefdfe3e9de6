"""A tab of either browser that reaches only the addresses it is given, and keeps what went wrong."""

from dataclasses import dataclass, field

from playwright.sync_api import Page


@dataclass
class Tab:
    page: Page
    errors: list = field(default_factory=list)
    refused: list = field(default_factory=list)


def watched_tab(browser, allowed, options):
    options = {"viewport": {"width": 1280, "height": 800}, "service_workers": "block", **options}
    context = browser.new_context(**options)
    context.set_default_timeout(80_000)
    tab = Tab(context.new_page())

    def refuse(route):
        tab.refused.append(route.request.url)
        route.abort()

    context.route(lambda url: not url.startswith(allowed), refuse)
    context.route_web_socket("**", lambda socket: tab.refused.append(socket.url))
    tab.page.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
    tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
    tab.page.on("dialog", lambda dialog: (tab.errors.append(dialog.message), dialog.dismiss()))
    return tab
