def shorten(text: str, most: int) -> str:
    """Cuts the middle, and says so. The end of an output or a traceback matters as much as its start."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [... {len(text) - most:,} characters cut ...] {text[-(most // 2) :]}"
