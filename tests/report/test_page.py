import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from blockmatch_cli.main import main

import blockmatch as bm
from blockmatch.sweeping.findings import pareto_front
from tests.clusters import noisy_frames

ODD_NAME = "<img src=x onerror=document.title='run'> {{7*7}} \udcff.mp4"

# Uses the page as a reader would, and leaves what it saw in the document.
READER = """<script>
addEventListener("load", () => {
  const shown = () => [...document.querySelectorAll(".view")].filter((view) => view.offsetHeight);
  const seen = { errors, title: document.title, first: shown().map((view) => view.id) };
  document.querySelectorAll("nav button")[1].click();
  const [view] = shown();
  const column = (n) => [...view.querySelectorAll("tbody tr")].map((row) => row.cells[n].dataset.value);
  view.querySelectorAll("th")[1].click();
  seen.rising = column(1);
  view.querySelectorAll("th")[1].click();
  seen.falling = column(1);
  view.querySelectorAll("th")[7].click();
  seen.partlyEmpty = column(7);
  view.querySelector("tbody tr").dispatchEvent(new MouseEvent("mouseover", { bubbles: true }));
  seen.litMarks = view.querySelectorAll("circle.lit").length;
  view.querySelector(".copy").click();
  seen.copied = getSelection().toString();
  seen.then = view.id;
  seen.subject = view.querySelector(".subject b").textContent;
  seen.widths = [...view.querySelectorAll("img")].map((picture) => picture.naturalWidth);
  seen.overflows = document.documentElement.scrollWidth > innerWidth;
  document.body.innerHTML = "<pre id=seen></pre>";
  document.getElementById("seen").textContent = JSON.stringify(seen);
});
</script></body>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("page"), noisy_frames(5)
    clips = {ODD_NAME: frames, "still": frames[[0, 0, 0]]}
    bm.sweep(clips, folder, method="srs12,diamond", assist="on,off", c_prime="1,4", radius=8)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_page_is_whole_and_needs_nothing_else(page):
    for part in ("Recommended settings", "Pareto front", "Effect of each parameter", "PSNR per frame", "∞"):
        assert part in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "<img src=x" not in page
    assert not re.search(r'(?: d|c[xy])="[^"]*(nan|inf)', page)


def test_page_works_in_chromium(page, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    watcher = "<head><script>const errors = []; onerror = (message) => errors.push(message);</script>"
    (path := tmp_path / "page.html").write_text(
        page.replace("<head>", watcher).replace("</body>", READER), encoding="utf-8"
    )
    flags = [
        *(
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
        ),
        *("--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [chromium, *flags, "--dump-dom", path.as_uri()]
    document = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*)</pre>', document)[1]))
    assert seen["errors"] == []
    assert seen["title"] == "blockmatch: 2 clips"
    assert (seen["first"], seen["then"]) == (["view-0"], "view-1")
    assert seen["subject"] == ODD_NAME.replace("\udcff", "\\udcff")
    rising, falling = ([float(each) for each in seen[name]] for name in ("rising", "falling"))
    assert rising == sorted(rising) == falling[::-1] != falling
    assert [bool(each) for each in seen["partlyEmpty"]] == [True] * 4 + [False] * 2
    assert seen["litMarks"] == 2
    assert seen["copied"].startswith("blockmatch predict INPUT --method ")
    assert len(seen["widths"]) >= 5
    assert set(seen["widths"]) == {64}
    assert not seen["overflows"]


def test_pareto_front():
    points = {"slow": (9, 30), "best": (5, 32), "tied": (5, 31), "quick": (1, 25), "no better": (2, 25)}
    rows = {name: {"time": time, "psnr": psnr} for name, (time, psnr) in points.items()}
    assert pareto_front(rows, "time") == ["quick", "best"]


@pytest.mark.parametrize("methods", [["srs12", "exact"], ["exact", "exact"], ["diamond"]], ids=str)
def test_single_run(tmp_path, methods):
    frames, path = noisy_frames(4), tmp_path / "run.html"
    np.save(tmp_path / "my clip.npy", frames)
    baseline = methods[1] if len(methods) > 1 else "none"
    options = f"--method {methods[0]} --baseline {baseline} --radius 8 --frames 0:4 --report {path}"
    assert main(line := ["predict", str(tmp_path / "my clip.npy"), *options.split()]) == 0
    page = path.read_text(encoding="utf-8")
    assert f">{bm.sweep(frames, method=methods[0], radius=8).rows[0]['psnr']:.2f}</td>" in page
    assert page.count("<tr data-run") == len(set(methods))
    assert page.count("<img") == 1 + 2 * len(set(methods))
    assert ("--radius 8 --frames 0:4" in re.sub("<.*?>", "", page)) == (len(methods) > 1)
    assert main(line) == 1
