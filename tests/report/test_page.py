"""The page, used in headless Chromium as a reader would use it."""

import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from blockmatch_cli.main import main

import blockmatch as bm
from tests.clusters import noisy_frames

ODD_NAME = "<img src=x onerror=document.title='run'> {{7*7}} #100% \udcff.mp4"
BAD_FRAME = 437
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("page"), noisy_frames(900)
    frames[BAD_FRAME:] = 255 - frames[BAD_FRAME:]
    clips = {ODD_NAME: frames[:5], "still": frames[[0, 0]], "long": frames}
    bm.sweep(clips, folder, method="srs12,diamond", assist="on,off", c_prime="1,4", radius="2,8")
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, study):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def visit(address="", path=study / "report.html", width=1280):
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(path.as_uri() + address)
        return page

    yield visit
    page.close()
    assert faults == []


def shown(page, selector):
    return page.locator(f"{selector}:visible")


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, download.value.path().read_text(encoding="utf-8")


def test_page_is_whole_and_needs_nothing_else(study):
    page = (study / "report.html").read_text(encoding="utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "<img src=x" not in page
    assert not re.search(r' (?:d|x|y|transform)="[^"]*(nan|inf)', page)


def test_advice_is_that_of_the_json_and_its_figures_are_in_the_table(visit, study):
    page, saved = visit(), json.loads((study / "results.json").read_text())
    assert "Means over 2 of 3 clips" in shown(page, ".subject").inner_text()
    assert "block 16" in shown(page, ".view").inner_text()
    advice = {each["setting"]: each for each in (*saved["recommendations"], saved["best_srs12"])}
    assert shown(page, ".choice").all_inner_texts() == list(advice)
    assert shown(page, ".card code").all_text_contents() == [each["command"] for each in advice.values()]
    assert "best srs-12 setting" in shown(page, ".cards").inner_text().lower()
    titles = shown(page, ".runs th").all_inner_texts()
    for card, each in zip(shown(page, ".card").all(), advice.values(), strict=True):
        card.hover()
        row = dict(zip(titles, shown(page, "tr.lit td").all_inner_texts(), strict=True))
        assert (row["PSNR dB"], row["Worst loss dB"]) == (f"{each['psnr']:.2f}", f"{each['worst_gap']:.2f}")
        assert row["Baseline"] == f"exact radius={each['options']['radius']}"
    shown(page, ".copy").first.click()
    assert page.evaluate("getSelection().toString()") == saved["recommendations"][0]["command"]


def test_each_tab_has_an_address(visit):
    page = visit()
    page.locator("nav a").nth(1).click()
    page.reload()
    assert shown(page, ".subject b").all_inner_texts() == [ODD_NAME.replace("\udcff", "\\udcff")]
    assert page.locator("nav [aria-current=true]").bounding_box()["y"] > 0
    page.go_back()
    shown(page, "#all").wait_for()
    assert page.title() == "blockmatch: 3 clips"
    assert shown(visit("#clip=gone"), ".view").get_attribute("id") == "all"


def test_sorting(visit):
    page = visit()

    def sort_by(title):
        shown(page, ".runs").get_by_role("button", name=title).click()
        number = shown(page, ".runs th").all_inner_texts().index(title) + 1
        return shown(page, f".runs td:nth-child({number})").all_inner_texts()

    rising, falling = ([float(each) for each in sort_by("PSNR dB")] for _ in range(2))
    assert rising == sorted(rising) == falling[::-1] != falling
    assert [bool(each) for each in sort_by("Within c")] == [True] * 8 + [False] * 4
    assert sort_by("Baseline") == ["exact radius=2"] * 6 + ["exact radius=8"] * 6


@pytest.mark.parametrize("address", ["#all", "#clip=still"])
def test_points_on_the_front_are_labelled_and_answer_to_the_pointer(visit, address):
    page = visit(address)
    chart = shown(page, "svg").first
    chart.scroll_into_view_if_needed()
    for row in shown(page, ".runs tr:has-text('★')").all():
        name = row.locator("td").first.inner_text().removesuffix(" ★")
        assert name in chart.text_content()
        box = chart.locator(f"[data-run='{row.get_attribute('data-run')}']").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        assert name in page.locator("#tip").inner_text().splitlines()


def test_the_keyboard_reaches_every_point(visit):
    page = visit()
    shown(page, ".copy").last.focus()
    page.keyboard.press("Tab")
    names = set()
    for _ in range(12):
        page.keyboard.press("ArrowRight")
        names.add(name := shown(page, "#tip").inner_text().splitlines()[0])
        assert shown(page, "tr.lit td").first.inner_text().startswith(name)
    assert len(names) == 12
    page.keyboard.press("Tab")
    assert page.locator(":focus").inner_text() == "SVG"


def test_parameter_cards(visit):
    cards = {card.locator("h3").inner_text(): card for card in shown(visit(), ".effect").all()}
    assert cards.keys() == {"method", "assist", "c_prime", "radius"}
    assert shown(cards["method"], ".x").first.text_content() == "srs12diamond"
    assert "early stop" in cards["c_prime"].inner_text()
    assert re.search(r"ms, with srs12 radius=\d assist=on\.", cards["c_prime"].inner_text())


def test_the_worst_frame_is_named_and_can_be_enlarged(visit):
    page = visit("#clip=long")
    assert "the worst and the best of every 3 frames" in shown(page, ".view").inner_text()
    assert f"frame {BAD_FRAME}" in shown(page, ".w1120 .labels").text_content()
    assert shown(page, ".worst td").first.inner_text() == f"{BAD_FRAME} see"
    psnr = shown(page, ".worst td").nth(1).inner_text()
    shown(page, ".worst a").first.click()
    assert shown(page, ":target").inner_text().startswith(f"Frame {BAD_FRAME}: lowest PSNR")
    shown(page, ":target + .pictures img").first.click()
    assert shown(page, "dialog img").bounding_box()["width"] > 1200
    assert (
        shown(page, "dialog img").evaluate("picture => picture.decode().then(() => picture.naturalWidth)")
        == 64
    )
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert re.fullmatch(rf"Error of .*, {psnr} dB", shown(page, "dialog p").inner_text())
    page.keyboard.press("Escape")
    assert not page.locator("dialog").is_visible()


def test_axes_of_two_still_frames(visit):
    chart = shown(visit("#clip=still"), "svg[aria-label='PSNR per frame']")
    assert (chart.locator(".x").text_content(), chart.locator(".y").text_content()) == ("1", "∞")


@pytest.mark.parametrize("width", [320, 560, 800, 1100, 1600])
def test_any_width_can_be_read(visit, width):
    page = visit("#clip=long", width=width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert shown(page, "svg").count() == shown(page, ".chart").count()
    sizes = shown(page, "svg").evaluate_all("charts => charts.map((each) => 12 * each.getScreenCTM().a)")
    assert 10.5 < min(sizes) <= max(sizes) < 17
    shown(page, ".scroll").evaluate("table => table.scrollLeft = 5000")
    name = shown(page, ".runs td").first.bounding_box()
    assert 0 <= name["x"] < name["x"] + name["width"] < 0.6 * width


def test_downloads(visit, tmp_path):
    page = visit("#clip=long", width=360)
    for link in shown(page, ".save").all()[::5]:
        name, text = downloaded(page, link)
        assert ElementTree.fromstring(text).tag == "{http://www.w3.org/2000/svg}svg"
        (tmp_path / name).write_text(text, encoding="utf-8")
    name, latex = downloaded(page, shown(page, "a:text('LaTeX')"))
    assert (name, latex.count(r"srs12 radius=8 c\_prime=1 assist=on")) == ("long.tex", 1)
    name, markdown = downloaded(page, shown(page, "a:text('Markdown')"))
    assert (name, markdown.count("\n| ")) == ("long.md", 2 + 12)

    alone = visit(path=tmp_path / "long-PSNR-against-time.svg")
    assert alone.locator("svg").get_attribute("width") == "540"
    for words in ("PSNR against time", "CPU ms per frame", "Pareto front", "srs12, unassisted"):
        assert words in alone.locator("svg").text_content()
    fills = alone.locator(".mark").evaluate_all("marks => marks.map((each) => getComputedStyle(each).fill)")
    assert len(set(fills)) == 4


@pytest.mark.parametrize("methods", [["srs12", "exact"], ["exact", "exact"], ["diamond"]], ids=str)
def test_single_run(visit, tmp_path, capsys, methods):
    np.save(tmp_path / "my clip.npy", noisy_frames(4))
    path, baseline = tmp_path / "run.html", methods[1] if len(methods) > 1 else "none"
    options = f"--method {methods[0]} --baseline {baseline} --radius 8 --frames 0:4 --json --report {path}"
    assert main(line := ["predict", str(tmp_path / "my clip.npy"), *options.split()]) == 0
    result, page = json.loads(capsys.readouterr().out)["results"][0], visit(path=path)
    lead = shown(page, ".lead")
    assert lead.bounding_box()["y"] + lead.bounding_box()["height"] < 720
    for words in (f"{result['psnr']:.2f} dB", f"{result['ms_per_frame']:.2f} ms", "block 16", "radius 8"):
        assert words in lead.inner_text()
    for words in ("Gap to exact", "srs12 assisted", "c_prime 1"):
        assert (words in lead.inner_text()) == (methods[0] == "srs12")
    assert "--radius 8 --frames 0:4" in lead.locator("code").text_content()
    assert shown(page, ".runs tbody tr").count() == len(set(methods))
    assert shown(page, ".pictures").first.locator("img").count() == 1 + 2 * len(set(methods))
    assert shown(page, ".worst a").count() == shown(page, ".worst").count() > 0
    assert main(line) == 1
