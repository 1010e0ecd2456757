"""Runs a page in Streamlit's `AppTest`, without a browser, and parses its HTML."""

from html.parser import HTMLParser
from urllib.parse import parse_qs, urlsplit

from streamlit.testing.v1 import AppTest


def _run_page_script(path):
    from toolgauge_dashboard import navigation

    navigation.show_view(path)


class PageDriver(HTMLParser):
    """Opens the page at `url`.

    Attributes:
        text: The page's text.
        links: The text and the href of each link.
        tags: The names of the HTML elements on the page.
        rows: The text of each cell of each table row.
    """

    def __init__(self, url):
        super().__init__()
        url_parts = urlsplit(url)
        self.path = url_parts.path
        self.app = AppTest.from_function(
            _run_page_script, args=[url_parts.path.strip("/")], default_timeout=120
        )
        self.app.query_params.update(parse_qs(url_parts.query, keep_blank_values=True))
        self.run_script()

    def run_script(self):
        self.app.run()
        assert not self.app.exception, self.app.exception[0].stack_trace
        self.text, self.links, self.tags, self.rows, self._open_tags = "", [], set(), [], []
        for element in self.app.get("html"):
            if element.proto.body.startswith('<div class="tg">'):
                self.feed(element.proto.body)
        return self

    def select_option(self, label, value):
        (box,) = (box for box in self.app.selectbox if box.label == label)
        box.set_value(value)
        return self.run_script()

    def follow_link(self, text):
        href = next(href for link_text, href in self.links if text in link_text)
        return PageDriver(self.path + href if href.startswith("?") else href)

    def find_row(self, prefix):
        return next(row for row in self.rows if row and row[0].startswith(prefix))

    def get_param(self, name):
        value = self.app.query_params.get(name)
        return value[-1] if isinstance(value, list) else value

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag not in ("br", "wbr"):
            self._open_tags.append(tag)
        if tag == "a":
            self.links.append(["", dict(attrs)["href"]])
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self._open_tags.pop() == tag
        self.text += "" if tag in ("span", "a", "small", "code") else "\n"

    def handle_data(self, data):
        self.text += data
        if "a" in self._open_tags:
            self.links[-1][0] += data
        if {"td", "th"} & set(self._open_tags):
            self.rows[-1][-1] += data
