"""Reading a run's report.html."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

from PIL import Image

PICTURE = "data:image/jpeg;base64,"


class Report(HTMLParser):
    """Checks, as it reads, that each element is closed and that nothing runs or is fetched."""

    def __init__(self, folder):
        super().__init__()
        self.open_tags, self.texts, self.pictures, self.rows = [], [], [], []
        html = Path(folder, "report.html").read_text(encoding="utf-8")
        self.feed(html)
        assert not self.open_tags
        assert "url(" not in html
        assert "@import" not in html

    def handle_starttag(self, tag, attrs):
        assert tag not in {"script", "link", "iframe"}
        attributes = dict(attrs)
        if tag == "img":
            source = attributes.pop("src")
            assert source.startswith(PICTURE)
            self.pictures.append(Image.open(io.BytesIO(base64.b64decode(source.removeprefix(PICTURE), validate=True))))
        assert not [name for name in attributes if name in {"src", "href"} or name.startswith("on")]
        if tag == "tr":
            self.rows.append([])
        if tag in {"th", "td"}:
            self.rows[-1].append("")
        if tag not in {"meta", "img", "wbr"}:
            self.open_tags.append(tag)

    def handle_endtag(self, tag):
        assert self.open_tags.pop() == tag

    def handle_data(self, data):
        self.texts.append(data.strip())
        if {"th", "td"} & set(self.open_tags) and "small" not in self.open_tags:
            self.rows[-1][-1] += data

    def rows_under(self, heading, count):
        """The rows after the first whose cells begin as `heading` does."""
        start = next(i for i, row in enumerate(self.rows) if row[: len(heading)] == heading) + 1
        return self.rows[start : start + count]
