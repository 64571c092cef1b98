"""A model's Markdown, made safe to show: no HTML of its own, no image, and no link that leaves its run."""

import html
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

# What starts a tag, an image, a link or a link's definition; and a dollar, which Jupyter takes for mathematics.
_ACTIVE = re.compile(r"<[A-Za-z/!?]|!\[|\][(:]|\$")


def markdown_as_html(text: str, links: Mapping[str, str]) -> str:
    """`links` gives the element's id for each address that may be linked to. Any other link or image becomes text."""
    from markdown_it import MarkdownIt

    addresses: list[str] = []

    def start(tokens: Any, at: int, *_: Any) -> str:
        addresses.append(tokens[at].attrs.get("href") or tokens[at].attrs.get("src", ""))
        target = links.get(unquote(addresses[-1]))
        return f'<a href="#{target}">' if target else ""

    def end(*_: Any) -> str:
        if unquote(address := addresses.pop()) in links:
            return "</a>"
        # A link could carry data out in its address, under a label that hides it. An anchor tells a reader nothing.
        return f" ({html.escape(address)})" if address.partition("#")[0] else ""

    def image(tokens: Any, at: int, *_: Any) -> str:
        return start(tokens, at) + html.escape(tokens[at].content or "image") + end()

    parser = MarkdownIt("js-default", {"breaks": True}).disable(["autolink", "reference"])
    parser.normalizeLink = str  # type: ignore[assignment]
    parser.renderer.rules |= {"link_open": start, "link_close": end, "image": image}  # type: ignore[attr-defined]
    return str(parser.render(text))


def text_as_html(text: str) -> str:
    return f"<p>{html.escape(text)}</p>".replace("\n", "<br>\n")


def inert_markdown(text: str) -> str:
    """For a notebook's Markdown cell. Text that another parser could act on goes in as one line of safe HTML."""
    if not _ACTIVE.search(text):
        return text
    return "<div>" + re.sub(r"[\n$]", lambda found: _entity(found[0]), markdown_as_html(text, {}).strip()) + "</div>"


def text_as_markdown(text: str) -> str:
    marked = re.sub(r"[\\`*~#|&<\[$]|(?<![^\W_])_|_(?![^\W_])", lambda found: _entity(found[0]), text)
    return "  \n".join(line.strip() for line in marked.splitlines())


def _entity(character: str) -> str:
    # MathJax reads the page's text, but does not pair dollars across elements.
    return "<span>&#36;</span>" if character == "$" else f"&#{ord(character)};"
