"""firefox_relay.py FIREFOX ARGUMENT...: starts Firefox, and relays WebDriver BiDi between it and Playwright.

Playwright opens no tab until the browser has obeyed a command that Firefox ESR does not know, so the relay answers that
one itself. Like Firefox, it listens on a port of 127.0.0.1 that the system chooses, and prints its address.
"""

import asyncio
import json
import sys

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

LISTENING = "WebDriver BiDi listening on "
UNKNOWN_COMMAND = "emulation.setMediaFeaturesOverride"


async def pass_commands(playwright, firefox):
    async for message in playwright:
        command = json.loads(message)
        if command["method"] == UNKNOWN_COMMAND:
            await playwright.send(json.dumps({"type": "success", "id": command["id"], "result": {}}))
        else:
            await firefox.send(message)


async def pass_answers(firefox, playwright):
    async for message in firefox:
        await playwright.send(message)
    await playwright.close()


async def main():
    process = await asyncio.create_subprocess_exec(*sys.argv[1:], stderr=asyncio.subprocess.PIPE)
    while not (line := (await process.stderr.readline()).decode()).startswith(LISTENING):
        assert line, "Firefox ended before it listened"
        print(line, end="", file=sys.stderr)

    async def relay(playwright):
        address = line.removeprefix(LISTENING).strip() + "/session"
        async with connect(address, max_size=None, ping_interval=None, proxy=None) as firefox:
            try:
                await asyncio.gather(pass_commands(playwright, firefox), pass_answers(firefox, playwright))
            except ConnectionClosed:
                return

    async with serve(relay, "127.0.0.1", 0, max_size=None, ping_interval=None) as server:
        print(f"{LISTENING}ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", file=sys.stderr, flush=True)
        await process.communicate()


asyncio.run(main())
