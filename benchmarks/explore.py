"""How long the page of `talweg explore` takes from an input to its last redraw, in Chromium."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

from playwright.sync_api import Page, sync_playwright

from benchmarks import timing

VIEW = "?f=rosenbrock&steps=500&m=gd,momentum,nesterov,rmsprop,adamax,adam&step=500"
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-first-run",
    "--disable-sync",
]

# Sets a control as a user would. The clock stops after the frame that shows the last change: to
# the paths, or to the axes under them.
_TIMER = """async ([id, value]) => {
  const control = document.getElementById(id), page = document.getElementById("page");
  const afterFrame = () => setTimeout(() => (last = performance.now()));
  let last, drawn = false;
  const paths = new MutationObserver(() => (drawn = true) && afterFrame());
  paths.observe(page, { attributeFilter: ["data-drawn"] });
  const axes = () => requestAnimationFrame(afterFrame);
  const graphs = [...document.querySelectorAll(".js-plotly-plot")];
  graphs.forEach((graph) => graph.on("plotly_afterplot", axes));
  const start = performance.now();
  Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(control, value);
  for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
  do await new Promise((done) => setTimeout(done, 20));
  while (!drawn || !(performance.now() - last > 250));
  paths.disconnect();
  graphs.forEach((graph) => graph.removeListener("plotly_afterplot", axes));
  return (last - start) / 1000;
}"""


def _row(page: Page, action: str, control: str, values: Sequence[object]) -> list[object]:
    requests: list[object] = []
    page.on("request", count := lambda request: requests.append(request))
    times = [page.evaluate(_TIMER, [control, str(value)]) for value in values]
    page.remove_listener("request", count)
    middle, worst = map(timing.duration, (statistics.median(times), max(times)))
    return [action, middle, worst, f"{len(requests) / len(values):.3g}"]


def _rows(page: Page, address: str) -> Iterator[list[object]]:
    began = time.perf_counter()
    page.goto(address + VIEW)
    page.wait_for_selector("#page[data-drawn] .contour")
    yield ["Open the page, nothing cached", timing.duration(time.perf_counter() - began), "", ""]
    page.wait_for_selector("#equations svg")
    yield _row(page, "Scrub", "step", range(480, 30, -30))
    page.fill("#step", "500")
    yield _row(page, "Slide β₁", "adam-beta1-slider", range(14, 30))
    yield _row(page, "Slide the rate", "adam-lr-slider", range(30, 46))
    formulas = [f"(1 - x)^2 + {n}(y - x^2)^2" for n in range(11, 18)]
    yield _row(page, "Enter a new formula, and pick six rates", "f", formulas)


def main() -> None:
    command = [sys.executable, "-m", "talweg", "explore", "--port", "0", "--no-browser"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        address = next(word for word in server.stdout.readline().split() if "://" in word)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
            )
            # With reduced motion a new formula is drawn whole, and not played.
            page = browser.new_page(
                viewport={"width": 1366, "height": 768}, reduced_motion="reduce"
            )
            header = ["Action", "Median", "Slowest", "Requests"]
            timing.table("The page, with 6 methods × 500 steps", header, _rows(page, address))
    finally:
        server.terminate()


if __name__ == "__main__":
    main()
