"""A server records its address in its `DATA_DIR`, so that clients can find it."""

from pathlib import Path

_FILE = "server.url"


def record_address(data_dir: Path, url: str) -> None:
    (data_dir / _FILE).write_text(url)


def forget_address(data_dir: Path) -> None:
    (data_dir / _FILE).unlink(missing_ok=True)


def recorded_address(data_dir: Path) -> str | None:
    """After a crash the address is still there, with nobody behind it."""
    try:
        return (data_dir / _FILE).read_text().strip() or None
    except OSError:
        return None
