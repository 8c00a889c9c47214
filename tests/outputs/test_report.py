"""The report in a real browser, offline and away from its folder."""

import shutil

import pytest

from tests.outputs.made_up import SCRIPT

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and fails on any error, broken figure or request for another file."""
    context = browser.new_context(offline=True)
    page, errors, requests = context.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.on("request", lambda request: requests.append(request.url))
    address = (tmp_path / "report.html").as_uri()

    def open_report(saved):
        shutil.copy(saved[1] / "report.html", tmp_path)
        page.goto(address)
        return page

    yield open_report
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    context.close()
    assert widths and all(widths)
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_the_answer_comes_first_and_every_part_follows(visit, brain):
    page = visit(brain)
    parts = ["Scores", "Maps", "Viewer", "Who was analysed", "What was not tested", "Methods paragraph"]
    assert page.locator("h2").all_inner_texts() == ["Above chance in every pipeline", *parts]
    expect(page.locator("#answer")).to_contain_text("empty in 5 of 5 folds")
    expect(page.locator("article").first).to_contain_text("Of those clusters, 1 reached p ≤ 0.05")
    expect(page.locator("article").last).to_contain_text("the map is empty")
    for name in "perc", "fsel":
        expect(page.get_by_alt_text(f"plda/glass_brain_{name}.png")).to_be_visible()


def test_the_viewer_finds_peaks_and_keeps_left_on_the_left(visit, brain):
    page = visit(brain)
    readout, from_above = page.locator("#readout"), page.locator(".views canvas").last
    expect(readout).to_have_text("x = -40, y = 8, z = 0 mm. Cohen's d, patient minus control: 2")
    warm_columns = """canvas => {
        const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const warm = [];
        for (let i = 0; i < data.length; i += 4)
            if (data[i] > data[i + 2] + 50) warm.push(i / 4 % width / width);
        return warm;
    }"""
    everything = from_above.evaluate(warm_columns)
    assert everything and max(everything) < 0.5
    page.locator("#viewer input").fill("75")
    assert 0 < len(from_above.evaluate(warm_columns)) < len(everything) / 4

    page.get_by_role("link", name="view", exact=True).last.click()
    expect(readout).to_contain_text("x = 32, y = -48, z = 24 mm. Cohen's d, patient minus control: -")
    from_above.press("ArrowRight")
    expect(readout).to_contain_text("x = 40, y = -48")
    from_above.click(position={"x": 20, "y": 20})
    expect(readout).to_contain_text("x = -")
    page.locator("#viewer select").select_option(label="empty: selection")
    expect(readout).to_contain_text("The map is empty")


def test_pictures_are_viewed_by_row_and_column(visit, picture):
    page = visit(picture)
    expect(page.locator("#readout")).to_contain_text("row 1, column 5. Cohen's d")
    page.get_by_role("link", name="view", exact=True).click()
    expect(page.locator("#readout")).to_contain_text("row 2, column 6. Cohen's d")
    assert "above chance" not in page.inner_text("body").lower()


def test_markup_stays_text_and_doubtful_figures_are_marked(visit, table):
    page = visit(table)
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 0]
    expect(page.locator("h1")).to_have_text(f"{SCRIPT} versus =1+1")
    expect(page.locator("#answer h2")).to_contain_text("no better than the confounds alone")
    expect(page.locator("#scores th", has_text="BIASED")).to_be_visible()
    expect(page.locator("h4", has_text="exploratory")).to_be_visible()
    for shown in "0.9995", "chosen C", "10.0% of them were selected again":
        expect(page.locator("article")).to_contain_text(shown)
