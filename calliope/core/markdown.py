"""A model's Markdown, made safe to show: no HTML of its own, no image, and no link that leaves its run."""

import html
import re
from collections.abc import Mapping

# What starts a tag, an image, a link or a link's definition; and a dollar, which Jupyter takes for mathematics.
_ACTIVE = re.compile(r"<[A-Za-z/!?]|!\[|\][(:]|\$")


def markdown_as_html(text: str, links: Mapping[str, str] | None = None) -> str:
    """`links` gives the element's id for each anchor that may be linked to. Any other link stays text."""
    from markdown_it import MarkdownIt

    # A link could carry data out in its address, under a label that hides it.
    parser = MarkdownIt("js-default", {"breaks": True}).disable(["image", "link", "autolink", "reference"])
    if links:
        parser.enable("link")
        parser.normalizeLink = lambda url: f"#{links[url]}" if url in links else ""  # type: ignore[method-assign]
        parser.validateLink = bool  # type: ignore[assignment]
    return str(parser.render(text)).replace('<a href="">', "<a>")


def text_as_html(text: str) -> str:
    return f"<p>{html.escape(text)}</p>".replace("\n", "<br>\n")


def inert_markdown(text: str) -> str:
    """For a notebook's Markdown cell. Text that another parser could act on goes in as one line of safe HTML."""
    if not _ACTIVE.search(text):
        return text
    return "<div>" + re.sub(r"[\n$]", lambda found: _entity(found[0]), markdown_as_html(text).strip()) + "</div>"


def text_as_markdown(text: str) -> str:
    marked = re.sub(r"[\\`*~#|&<\[$]|(?<![^\W_])_|_(?![^\W_])", lambda found: _entity(found[0]), text)
    return "  \n".join(line.strip() for line in marked.splitlines())


def _entity(character: str) -> str:
    # MathJax reads the page's text, but does not pair dollars across elements.
    return "<span>&#36;</span>" if character == "$" else f"&#{ord(character)};"
