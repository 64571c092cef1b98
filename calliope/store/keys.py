"""The keys and rights in force, which every replica and worker reads from one file in DATA_DIR.

`API_KEYS_JSON` is where they are written. It is put in force by `calliope-agents keys apply`, or by a process that
starts with it. The file holds a digest of each key, never the key.
"""

import hashlib
import json
import logging
import os
import threading
from collections.abc import Sequence
from dataclasses import replace

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from calliope.core.access import ApiKey
from calliope.core.errors import StartupError
from calliope.core.principal import LOCAL_USER, Principal
from calliope.core.settings import Settings
from calliope.store.disk import sync_to_disk

log = logging.getLogger(__name__)

KEYS_FILE = "keys.json"
OUTDATED = (
    "API_KEYS_JSON is a list that `calliope-agents keys apply` has replaced, so it is not used. "
    "To go back to it, run that command with it."
)


class KeyList(BaseModel):
    """What the file holds."""

    principals: dict[str, Principal] = Field(min_length=1)  # by the digest of a key
    # Fingerprints of values of API_KEYS_JSON: all that have been in force, and those that the command replaced.
    seen: frozenset[str] = frozenset()
    outdated: frozenset[str] = frozenset()

    @property
    def users(self) -> dict[str, Principal]:
        return {each.user: each for each in self.principals.values()}

    def keys_of(self, user: str) -> set[str]:
        return {digest for digest, each in self.principals.items() if each.user == user}


class KeyFile:
    """Puts these settings' keys in force. The settings have checked them."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.data_dir / KEYS_FILE
        self._lock = FileLock(self.path.with_suffix(".lock"))
        self._keys = settings.api_keys_json or []
        self._fingerprint = _fingerprint(self._keys)

    def read(self) -> KeyList | None:
        """None if the file is missing or damaged."""
        try:
            return KeyList.model_validate_json(self.path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        except OSError as error:
            raise StartupError(f"DATA_DIR: cannot read {self.path}: {error.strerror}") from None

    def configured(self) -> KeyList:
        return KeyList(principals={_digest(each.key.get_secret_value()): each.principal for each in self._keys})

    def apply(self) -> None:
        """Replaces the list for good: no process that restarts with an earlier one brings it back."""
        with self._lock:
            before = self.read()
            seen = before.seen if before else frozenset()
            self._write(seen, outdated=seen - {self._fingerprint})

    def apply_at_start(self) -> None:
        if not self._keys:
            self.path.unlink(missing_ok=True)  # So that the command cannot seem to close a server that is open.
            return
        with self._lock:
            before = self.read() or self.configured()
            if self._fingerprint in before.outdated:
                log.warning(OUTDATED)
            else:
                self._write(before.seen, before.outdated)

    def _write(self, seen: frozenset[str], outdated: frozenset[str]) -> None:
        listed = KeyList(principals=self.configured().principals, seen=seen | {self._fingerprint}, outdated=outdated)
        draft = self.path.with_suffix(".new")
        try:
            draft.touch(mode=0o600)
            draft.write_text(listed.model_dump_json(), encoding="utf-8")
            # Written by root, it must stay readable by the servers.
            if self.path.exists() and (owner := self.path.stat().st_uid) != draft.stat().st_uid:
                os.chown(draft, owner, -1)
            sync_to_disk(draft)
            draft.replace(self.path)
            sync_to_disk(self.path)
        except OSError as error:
            raise StartupError(f"DATA_DIR: cannot write {self.path}: {error.strerror}") from None


class Keys:
    """Says who a key or a name is, as of this moment. Without API_KEYS_JSON there is one user, who needs no key."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = settings.data_dir / KEYS_FILE
        self._reading = threading.Lock()
        self._content: bytes | None = None
        self._principals: dict[str, Principal] = {}
        if settings.api_keys_json:
            self._current()

    def identify(self, key: str) -> Principal | None:
        return self._current().get(_digest(key)) if self._settings.api_keys_json else LOCAL_USER

    def principal_of(self, user: str) -> Principal | None:
        """A user's present rights, or None if they no longer have a key. Ask each time, and do not keep the answer."""
        if not self._settings.api_keys_json:
            return replace(LOCAL_USER, user=user)
        return next((each for each in self._current().values() if each.user == user), None)

    def users(self) -> dict[str, Principal]:
        """Everyone who has a key now, by name."""
        principals = self._current().values() if self._settings.api_keys_json else [LOCAL_USER]
        return {each.user: each for each in principals}

    def has_narrowed(self, principal: Principal) -> bool:
        """Whether its user has since lost any right that this principal has."""
        now = self.principal_of(principal.user)
        return now is None or not now.covers(principal)

    def _current(self) -> dict[str, Principal]:
        """Reads the file each time, which takes microseconds. If it cannot be read, the last list stays in force."""
        with self._reading:
            try:
                content = self._path.read_bytes()
            except OSError:
                content = b""
            if content != self._content:
                self._content = content
                try:
                    listed = KeyList.model_validate_json(content).principals
                except ValidationError:
                    log.error("%s is missing or damaged, so the keys stay as they were.", self._path)
                else:
                    self._principals = {digest: self._if_enforceable(each) for digest, each in listed.items()}
            return self._principals

    def _if_enforceable(self, principal: Principal) -> Principal:
        """The list may have been checked against other datasources and folders than this process has."""
        try:
            self._settings.check_rights(principal)
        except ValueError as error:
            log.error("%s. Until this process restarts with new settings, it gives that user no data.", error)
            return replace(principal, datasources=frozenset(), folders=frozenset())
        return principal


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _fingerprint(keys: Sequence[ApiKey]) -> str:
    """The same for lists that differ only in their order."""
    entries = (each.model_dump(exclude_defaults=True) | {"key": each.key.get_secret_value()} for each in keys)
    return _digest("".join(sorted(json.dumps(entry, sort_keys=True, default=sorted) for entry in entries)))
