"""Fetches a file for a cell, from public addresses only."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from email.message import EmailMessage
from pathlib import PurePosixPath
from typing import BinaryIO

import httpx

from calliope.core.cancel import CancelToken
from calliope.core.errors import Forbidden, InvalidInput, TooLarge, Unavailable
from calliope.core.settings import Settings
from calliope.sandbox.workspace import suffix_for

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Resolver = Callable[[str], Sequence[str]]

MOST_REDIRECTS = 5
SILENCE_SECONDS = 30
# An IPv6 address in these stands for the IPv4 address in its last 32 bits.
_HOLDING_IPV4 = tuple(map(ipaddress.ip_network, ("::ffff:0:0/96", "64:ff9b::/96")))


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def download(url: str, target: BinaryIO, settings: Settings, cancel: CancelToken, resolver: Resolver = resolve) -> str:
    """Writes the body to `target`, and gives a name for it. The cell's time limit reaches it through `cancel`."""
    try:
        wanted = httpx.URL(url)
        for _ in range(MOST_REDIRECTS + 1):
            cancel.raise_if_cancelled()
            addresses = checked_addresses(wanted, settings, resolver)
            # A proxy would look the name up again. A client for each hop shares no cookie or connection between hosts.
            with httpx.Client(trust_env=False, verify=httpx.create_ssl_context(), timeout=SILENCE_SECONDS) as client:
                response = _get(client, wanted, addresses)
                if not response.has_redirect_location:
                    _copy(response, target, settings, cancel)
                    return _file_name(response, wanted)
            wanted = wanted.join(response.headers["location"])
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InvalidInput("invalid_url", f"That is not a URL: {error}") from None
    except (httpx.HTTPError, socket.gaierror) as error:
        raise Unavailable("download_failed", f"{wanted.host} cannot be reached ({error}). Is it online?") from None
    raise Unavailable("download_failed", f"The address redirects more than {MOST_REDIRECTS} times.")


def checked_addresses(url: httpx.URL, settings: Settings, resolver: Resolver) -> list[Address]:
    if url.scheme not in ("http", "https") or not url.host:
        raise InvalidInput("invalid_url", "Only addresses that start with http:// or https:// can be downloaded.")
    addresses = list(dict.fromkeys(map(ipaddress.ip_address, resolver(url.raw_host.decode()))))
    for address in map(_unwrapped, addresses):
        if not (_is_public(address) or any(address in network for network in settings.download_allowed_networks)):
            raise Forbidden(
                "private_address",
                f"{url.host} is not a public address. DOWNLOAD_ALLOWED_NETWORKS can allow its network.",
            )
    return addresses


def _unwrapped(address: Address) -> Address:
    if any(address in network for network in _HOLDING_IPV4):
        return ipaddress.IPv4Address(address.packed[-4:])
    return getattr(address, "sixtofour", None) or address


def _is_public(address: Address) -> bool:
    is_special = address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
    return address.is_global and not is_special


def _get(client: httpx.Client, url: httpx.URL, addresses: list[Address]) -> httpx.Response:
    """Connects to an address that was checked, since a second look-up could give another."""
    request = client.build_request(
        "GET",
        url.copy_with(host=str(addresses[0])),
        headers={"Host": url.netloc.decode()},
        extensions={"sni_hostname": url.raw_host.decode()},
    )
    try:
        return client.send(request, stream=True)
    except (httpx.ConnectError, httpx.ConnectTimeout):
        if len(addresses) == 1:
            raise
        return _get(client, url, addresses[1:])


def _copy(response: httpx.Response, target: BinaryIO, settings: Settings, cancel: CancelToken) -> None:
    if not response.is_success:
        raise Unavailable("download_failed", f"The server answered {response.status_code} {response.reason_phrase}.")
    most = settings.max_upload_mb * 2**20
    too_large = TooLarge("too_large", f"The file is larger than MAX_UPLOAD_MB ({settings.max_upload_mb:g}).")
    if int(response.headers.get("content-length", "0").partition(",")[0]) > most:
        raise too_large
    for chunk in response.iter_bytes():
        cancel.raise_if_cancelled()
        if target.tell() + len(chunk) > most:
            raise too_large
        target.write(chunk)


def _file_name(response: httpx.Response, url: httpx.URL) -> str:
    headers = EmailMessage()
    for header in ("content-disposition", "content-type"):
        headers[header] = response.headers.get(header, "")
    name = headers.get_filename() or PurePosixPath(url.path).name or "download"
    return name if PurePosixPath(name).suffix else name + suffix_for(headers.get_content_type())
