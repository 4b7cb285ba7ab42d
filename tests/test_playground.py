"""The playground, in Chromium."""

import json
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = """It's <img src=x onerror="window.ran=1"> $(echo hi) \\ "fine"."""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page, faults, asked = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert not faults
    assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in asked)


def test_translating_as_you_type_keeps_text_as_text(page, open_server):
    page.goto(open_server.url)
    output = page.get_by_label("Translation")
    page.get_by_label("Text to translate").fill("The house is small.")
    expect(output).to_have_text("Das Haus ist klein.")
    expect(page.locator("#translate .note")).to_contain_text("% confident · everyday-en-de")
    page.get_by_label("Text to translate").fill(HOSTILE)
    expect(output).to_contain_text('<img src=x onerror="window.ran=1">')
    assert not page.evaluate("window.ran") and not page.locator("#translate img").count()

    shown = page.locator("#translate pre")
    reply = json.loads(subprocess.check_output(["sh", "-c", shown.text_content()]))
    assert reply["translations"][0]["text"] == output.text_content()
    page.get_by_role("button", name="Python").click()
    printed = subprocess.check_output([sys.executable, "-c", shown.text_content()], text=True)
    assert printed.strip() == repr(reply)


def test_graphs_are_drawn_and_explained_from_the_keyboard(page, open_server):
    page.goto(f"{open_server.url}/#graphs")
    circles, title = page.locator(".drawing circle"), page.locator(".answer h3")
    expect(circles).to_have_count(11)  # dopamine
    assert len(set(circles.evaluate_all("all => all.map(x => x.style.fill)"))) > 3
    page.get_by_role("button", name="JSON graph").press("Enter")
    expect(circles).to_have_count(9)
    page.get_by_role("button", name="Cora paper").press("Enter")
    expect(title).to_contain_text("Node 1810")
    page.locator(".drawing g").nth(1).press("Enter")
    expect(title).not_to_contain_text("Node 1810")
    page.get_by_label("Graph", exact=True).fill("<b>none</b>")
    page.get_by_role("button", name="Predict").press("Enter")
    expect(page.locator("#graphs .error")).to_contain_text("<b>none</b>")
    expect(circles).to_have_count(0)


def test_images_are_sampled_and_a_painted_mask_is_completed(page, open_server):
    page.goto(f"{open_server.url}/#images")
    expect(page.locator("#complete .grid img")).to_have_count(6)
    page.locator("#sample").get_by_label("Class").select_option("Bag")
    expect(page.locator("#sample").get_by_alt_text("Bag")).to_have_count(20)

    def completions():
        with page.expect_response("**/complete") as answered:
            page.get_by_role("button", name="Complete").click()
        return len({each["png"] for each in answered.value.json()["images"]})

    page.get_by_role("button", name="Clear").click()
    assert completions() == 1
    page.get_by_label("Mask").click()
    assert completions() > 1
    page.get_by_role("button", name="Clear").click()
    for key in ("ArrowDown", "Space"):
        page.get_by_label("Mask").press(key)
    assert completions() > 1


def test_every_panel_fits_a_phone_and_a_key_unlocks_them(page, keyed_server):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(keyed_server.url)
    page.get_by_label("API key").fill("sesame")
    page.keyboard.press("Enter")
    for panel, ready in (
        ("translate", "[role=meter]"),
        ("graphs", "svg"),
        ("images", "#complete img"),
        ("models", "dd"),
    ):
        page.get_by_role("link", name=panel).click()
        expect(page.locator(f"#{panel} {ready}").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.get_by_role("article").filter(has_text="mutag")).to_contain_text("CPU · fp32")
    assert "sesame" not in page.content()
