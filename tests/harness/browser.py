"""Headless Chromium, driven as a person would: by what the page says."""

# Selenium's annotations have gaps.
# mypy: allow-untyped-calls

import base64
import contextlib
import importlib.util
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from harness.needs import need
from harness.server import wait_for

if TYPE_CHECKING:
    from selenium.webdriver.remote.webelement import WebElement

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # No name resolves, so nothing is reached but loopback's address.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# Of an open dialog if there is one, since that shuts out the rest.
FIND_CONTROL = """
const [name, within] = arguments;
const root = document.querySelector("dialog[open]") ?? document.querySelector(within);
return [...root?.querySelectorAll("a, button, input, select") ?? []].find((each) =>
    (each.ariaLabel ?? (each.labels?.[0] ?? each).innerText).replace(/\\s+/g, " ").trim() === name);
"""

FIND_COLOR = """
const [selector, color] = arguments;
const canvas = document.querySelector(selector);
if (!canvas?.width) return [];
const { x, y, width } = canvas.getBoundingClientRect();
const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
copy.drawImage(canvas, 0, 0);
const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
const pixels = new DataView(data.buffer);
const wanted = parseInt(color.slice(1) + "ff", 16);
const scale = width / canvas.width;
const spots = [];
for (let row = 0; row < canvas.height; row += 5) {
  for (let column = 0; column < canvas.width; column += 5) {
    if (pixels.getUint32(4 * (row * canvas.width + column)) !== wanted) continue;
    spots.push([x + column * scale, y + row * scale]);
  }
}
return spots;
"""


class Browser:
    """One window, with a profile of its own."""

    def __init__(self, width: int = 1440, height: int = 900) -> None:
        programs = shutil.which("chromium") and shutil.which("chromedriver")
        need(
            programs and importlib.util.find_spec("selenium"),
            "Chromium, its driver or Selenium is not installed",
        )
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service

        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or ""
        # Chromium does not start as root with its sandbox.
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = Service(shutil.which("chromedriver") or "")
        self.driver = webdriver.Chrome(service=service, options=options)
        self.resize(width, height)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.quit()

    def devtools(self, method: str, **parameters: Any) -> Any:
        return self.driver.execute_cdp_cmd(method, parameters)

    def resize(self, width: int, height: int, scale: float = 1) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": scale}
        self.devtools("Emulation.setDeviceMetricsOverride", mobile=False, **size)

    def prefer(self, theme: str) -> None:
        """Sets the system's theme: "light" or "dark"."""
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.devtools("Emulation.setEmulatedMedia", features=features)

    def open(self, url: str) -> None:
        """Loads it afresh, also if only its fragment is new."""
        self.driver.get("about:blank")
        self.driver.get(url)

    def run(self, script: str, *arguments: Any) -> Any:
        return self.driver.execute_script(script, *arguments)

    def go(self, route: str) -> None:
        self.run("location.hash = arguments[0]", route)

    def route(self) -> str:
        return str(self.run("return location.hash"))

    def text(self, within: str = "body") -> str:
        """What the elements show, with all white space as single spaces."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return " ".join(" ".join(self.run(script, within)).split())

    def see(self, text: str, within: str = "body") -> None:
        self._await(lambda: text in self.text(within), f"{text!r} in {within}")

    def see_no(self, text: str, within: str = "body") -> None:
        self._await(lambda: text not in self.text(within), f"{text!r} to leave {within}")

    def _await(self, probe: Any, what: str) -> Any:
        try:
            return wait_for(probe, what)
        except TimeoutError as error:
            raise AssertionError(f"{error}, but {self.route()} shows: {self.text()}") from None

    def has(self, name: str, within: str = "body") -> bool:
        """Whether there is such a link, button or field now."""
        return self.run(FIND_CONTROL, name, within) is not None

    def control(self, name: str, within: str = "body") -> "WebElement":
        found: WebElement = self._await(lambda: self.run(FIND_CONTROL, name, within), repr(name))
        return found

    def click(self, name: str, within: str = "body") -> None:
        from selenium.common import StaleElementReferenceException

        # The page is live, and may replace what was found.
        with contextlib.suppress(StaleElementReferenceException):
            return self.control(name, within).click()
        self.control(name, within).click()

    def fill(self, name: str, text: str) -> None:
        """Replaces a field's text, and presses Enter."""
        from selenium.webdriver import Keys

        self.control(name).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text, Keys.ENTER)

    def press(self, *keys: str) -> None:
        """Each is a name of selenium's, like "ENTER", or else text to type."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(*(getattr(Keys, key, key) for key in keys)).perform()

    def point(self, x: float, y: float, click: bool = False) -> None:
        """Moves the mouse to that place in the window."""
        for kind in ["mouseMoved", *(["mousePressed", "mouseReleased"] if click else [])]:
            button = {} if kind == "mouseMoved" else {"button": "left", "clickCount": 1}
            self.devtools("Input.dispatchMouseEvent", type=kind, x=x, y=y, **button)

    def spots(self, color: str, canvas: str = "canvas") -> list[tuple[float, float]]:
        """Some places in the window at which a canvas has that colour, given as "#5b8def"."""
        return [(x, y) for x, y in self.run(FIND_COLOR, canvas, color)]

    def errors(self) -> list[str]:
        """What the console has complained of since the last call."""
        entries = self.driver.get_log("browser")
        return [entry["message"] for entry in entries if entry["level"] in ("SEVERE", "WARNING")]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.devtools("Page.captureScreenshot")["data"]))
