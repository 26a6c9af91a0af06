"""The report in Chromium: printed on A4, and on a phone."""

import base64
import re

import pypdfium2
import pytest

A4_TEXT_WIDTH = 680  # 180 mm, in CSS pixels.
each_report = pytest.mark.parametrize(
    "kind", ["two classes", "awkward", "findings", "score", "validation"]
)
PAST_THE_EDGE = """selector => [...document.querySelectorAll(selector)]
    .filter(part => { const box = part.getBoundingClientRect();
        return box.left < 0 || box.top + scrollY < 0 || box.right > innerWidth + 0.5; })
    .map(part => part.textContent)"""


@pytest.fixture
def opened(browser):
    with browser.new_context(offline=True) as context:

        def open_page(html, width):
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 900})
            page.set_content(html)
            return page

        yield open_page


def plots_of(html):
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    return [base64.b64decode(one).decode() for one in found]


@each_report
def test_no_column_is_lost_on_a4(opened, reports, kind):
    page = opened(reports[kind].html, A4_TEXT_WIDTH)
    page.emulate_media(media="print")
    assert page.evaluate(PAST_THE_EDGE, "td, th, img, p, li") == []
    printed = "".join(
        sheet.get_textpage().get_text_bounded()
        for sheet in pypdfium2.PdfDocument(page.pdf(format="A4"))
    )
    last_column = page.locator("td.estimate:last-child small").all_text_contents()
    printed = " ".join(printed.split())
    assert len(last_column) > 5 and [cell for cell in last_column if cell not in printed] == []


@each_report
def test_a_phone_scrolls_only_tables_and_keeps_their_row_names(opened, reports, kind):
    page = opened(reports[kind].html, 390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.evaluate("document.querySelectorAll('.scroll').forEach(one => one.scrollLeft = 9999)")
    assert page.evaluate(PAST_THE_EDGE, "th[scope=row], td:last-child") == []


@each_report
def test_every_legend_lies_inside_its_plot_and_off_the_axes(opened, reports, kind):
    plots = (svg[svg.index("<svg") :] for svg in plots_of(reports[kind].html))
    page = opened("<br>".join(plots), 1200)
    strays = page.evaluate(
        """[...document.querySelectorAll('svg text')].filter(text => {
            const svg = text.closest('svg'), plot = svg.getBoundingClientRect();
            const box = text.getBoundingClientRect(), label = svg.querySelector('[id$=axis_1]');
            const legend = text.parentNode.id.startsWith('legend');
            return box.left < plot.left || box.right > plot.right || box.bottom > plot.bottom
                || legend && box.top < label.getBoundingClientRect().bottom - 1;
        }).map(text => text.textContent)"""
    )
    assert page.locator("svg text").count() > 10 and strays == []


def test_seven_classes_have_names_and_lines_that_differ(opened, reports):
    roc = plots_of(reports["awkward"].html)[0]
    page = opened(roc[roc.index("<svg") :], 1200)
    legend = " ".join(page.locator("[id^=legend] text").all_text_contents())
    assert "left (AUC" in legend and "right (AUC" in legend and legend.count("AUC") == 7
    styles = set(re.findall(r'style="([^"]*stroke-width: 1.5[^"]*)"', roc))
    for part in ("stroke: (#\\w+)", "(?:.*dasharray: ([^;]+))?"):
        assert len({re.search(part, style)[1] for style in styles}) == 7


def test_numbers_after_an_arabic_name_keep_their_order(opened, reports):
    page = opened(reports["awkward"].private_html + reports["awkward"].html, 1200)
    in_order = page.evaluate(
        r"""[...document.querySelectorAll('td')].map(cell => cell.firstChild).flatMap(text => {
            const found = /[\u0600-\u06ff]\W* \(\d+%\)/.exec(text?.data ?? '');
            if (!found) return [];
            const left = at => { const range = new Range(); range.setStart(text, at);
                range.setEnd(text, at + 1); return range.getBoundingClientRect().left; };
            const percent = found.index + found[0].length - 2;
            return [left(percent - 1) < left(percent)];
        })"""
    )
    assert in_order and all(in_order)


def test_the_verdict_warnings_and_comparison_fit_one_screen(opened, reports):
    page = opened(reports["awkward"].html, 1280)
    assert "not clearly different from" in page.inner_text("header")
    assert page.locator("nav").bounding_box()["y"] < 720
    targets = page.eval_on_selector_all("nav a", "links => links.map(link => link.hash)")
    assert targets == page.eval_on_selector_all("h2", "all => all.map(one => '#' + one.id)")
