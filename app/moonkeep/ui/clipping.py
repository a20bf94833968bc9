"""Reads dropped or copied data as text, keeping its links, its code blocks and its source page."""

import re
from dataclasses import dataclass

from PySide6.QtCore import QMimeData, QUrl

# Converting other HTML adds nothing, and would lose the indentation of an editor's highlighted code.
_STRUCTURE_TAG = re.compile(r"<(?:a|pre|code|li)[\s>]", re.IGNORECASE)
_MAX_HTML_CHARS = 2_000_000  # browsers inline every style, so HTML is many times longer than its text
# The page's URL from a copy in Chromium or Firefox; from a drag, Chromium reveals only the site.
_SOURCE_FORMATS = ("chromium/x-source-url", "text/x-moz-url-priv", "chromium/x-renderer-taint")
_WINDOWS_HTML_FORMAT = 'application/x-qt-windows-mime;value="HTML Format"'
_LINK_FORMATS = ("_NETSCAPE_URL", "text/x-moz-url")  # the URL, a newline and the label
_MAX_ORIGIN_CHARS = 500


@dataclass(frozen=True)
class Clipping:
    text: str
    origin: str = ""
    is_image: bool = False


def read_clipping(mime_data: QMimeData) -> Clipping:
    text, html = mime_data.text(), mime_data.html().removeprefix("\ufeff")
    # A browser offers an image's URL as its text. A spreadsheet offers a picture beside real text.
    is_url_or_empty = not text.strip() or mime_data.hasUrls()
    if is_url_or_empty and (_is_image_markup(html) or (mime_data.hasImage() and not html)):
        return Clipping("", is_image=True)
    if _STRUCTURE_TAG.search(html) and len(html) <= _MAX_HTML_CHARS:
        text = _convert_html(html) or text
    elif link := _read_link(mime_data):
        text = link
    return Clipping(text, _read_origin(mime_data))


def _is_image_markup(html: str) -> bool:
    return "<img" in html.lower() and not re.sub(r"<[^<>]*>|\s", "", html)


def _convert_html(html: str) -> str:
    from markdownify import markdownify  # takes megabytes, and most drops do not need it

    try:
        markdown: str = markdownify(
            html,
            strip=["img", "video", "b", "strong", "i", "em"],
            heading_style="atx",
            bullets="-",
            escape_asterisks=False,
            escape_underscores=False,
        )
    except RecursionError:
        return ""
    return markdown.replace("\xa0", " ")  # browsers write the spaces around inline elements so


def _read_link(mime_data: QMimeData) -> str:
    for link_format in _LINK_FORMATS:
        match _read_format(mime_data, link_format).splitlines():
            case [url, label] if label.strip() not in ("", url):
                return f"[{label.strip()}]({url})"
    return ""


def _read_origin(mime_data: QMimeData) -> str:
    candidates = [_read_format(mime_data, source_format) for source_format in _SOURCE_FORMATS]
    candidates += re.findall(r"(?m)^SourceURL:(\S+)", _read_format(mime_data, _WINDOWS_HTML_FORMAT))
    for url in map(QUrl, candidates):
        if url.scheme() in ("http", "https") or (url.isLocalFile() and url.fileName()):
            return re.sub(r"(?<=://)[^/?#]*@", "", url.toString(), count=1)[:_MAX_ORIGIN_CHARS]  # no login
    return ""


def _read_format(mime_data: QMimeData, mime_format: str) -> str:
    data = bytes(mime_data.data(mime_format).data()) if mime_data.hasFormat(mime_format) else b""
    encoding = "utf-16" if mime_format.startswith("text/x-moz") else "utf-8"
    return data.decode(encoding, errors="replace").strip("\0")
