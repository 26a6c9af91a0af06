"""`python -m benchmarks.labelling CLIP...`: from a key to the next clip on `pleura label`'s page.

The folder holds 3,000 copies of the given clips, or of a synthetic one.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import inputs

SCANS, ANSWERS, SECONDS_A_CLIP = 3000, 30, 1
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
# The page is busy from the key until the answer is saved and the next first frame is decoded.
TIMED_KEY = """async () => {
  const idle = async () => {
    while (document.body.ariaBusy !== "false") await new Promise((go) => setTimeout(go));
  };
  await idle();
  const [start, before] = [performance.now(), document.getElementById("name").textContent];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "1", bubbles: true }));
  await idle();
  await new Promise(requestAnimationFrame);
  if (document.getElementById("name").textContent === before) throw new Error("it did not move on");
  return performance.now() - start;
}"""


def main(folder: Path, clips: list[Path]) -> None:
    for number in range(SCANS):
        clip = clips[number % len(clips)]
        shutil.copy(clip, folder / f"patient_{number // 6:03}_L{number % 6 + 1}{clip.suffix}")
    command = [sys.executable, "-m", "pleura", "label", folder, "--classes=a,b", "--port=0"]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--no-cache"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            print(f"The server is up after {time.perf_counter() - start:.1f} s")
            times = _answer(address)
        finally:
            server.terminate()
    median, usual, most = np.percentile(times, [50, 95, 100])
    print(f"Next clip: median {median:.0f} ms, 95th percentile {usual:.0f}, slowest {most:.0f}")


def _answer(address: str) -> list[float]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page, times = browser.new_page(), []
        page.goto(address)
        page.wait_for_selector("#frame[src]")
        for _ in range(ANSWERS):
            time.sleep(SECONDS_A_CLIP)
            times.append(page.evaluate(TIMED_KEY))
        return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as scans:
        os.environ["BENCHMARK_INPUTS"] = scratch
        main(Path(scans), [Path(name) for name in sys.argv[1:]] or [inputs.clip("small")])
