"""Headless Chromium with no network, driven through its DevTools pipe."""

import contextlib
import json
from pathlib import Path
from typing import Any, Self

from harness.processes import Process, wait_for

# Chromium reads on descriptor 3 and writes on 4, and ends each message with a zero byte in place of a newline.
LAUNCH = r"""
stdbuf -o0 tr '\n' '\0' |
  unshare --net chromium-headless-shell --no-sandbox --disable-gpu --remote-debugging-pipe --user-data-dir="$0" \
    3<&0 4>&1 >/dev/null 2>&1 |
  stdbuf -o0 tr '\0' '\n'
"""


class Browser:
    """`events` holds all that it has announced, such as exceptions and requests."""

    def __init__(self, folder: Path) -> None:
        self._process = Process(["sh", "-c", LAUNCH, folder])
        self._calls = 0
        self._session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._process.kill)
            tab = self.call("Target.createTarget", url="about:blank")
            self._session = self.call("Target.attachToTarget", flatten=True, **tab)
            for domain in ("Runtime", "Network", "Log"):
                self.call(f"{domain}.enable")
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()

    def call(self, method: str, **parameters: object) -> Any:
        self._calls += 1
        self._process.send(json.dumps({"id": self._calls, "method": method, "params": parameters, **self._session}))
        while (message := json.loads(self._process.stdout.next())).get("id") != self._calls:
            self.events.append(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["result"]["description"])
        return reply["result"].get("value")

    def open(self, page: Path) -> None:
        self.call("Page.navigate", url=page.as_uri())
        loaded = "location.protocol == 'file:' && document.readyState == 'complete'"
        wait_for("the page to load", lambda: self.evaluate(loaded))

    def texts(self, selector: str) -> list[str]:
        return list(self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"))

    def click(self, selector: str) -> None:
        """With the mouse, so the element must really be there to be hit."""
        element = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
