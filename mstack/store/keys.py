"""The Ed25519 keys that sign the log's records and the policies."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mstack.errors import InputError, StoreError
from mstack.files import read_text, user_path

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

PUBLIC_FILE = "signing.pub"


class Public:
    """A public key, which verifies signatures."""

    def __init__(self, key: Ed25519PublicKey) -> None:
        self._key = key

    @classmethod
    def read(cls, path: Path) -> Public:
        """Read a key from a PEM file. Raise InputError if it is not an Ed25519 public key."""
        if not (key := cls.parse(read_text(path, 2**20))):
            raise InputError(f"{path} is not an Ed25519 public key in PEM.")
        return key

    @classmethod
    def parse(cls, pem: str) -> Public | None:
        """Return the Ed25519 public key that this PEM text holds, if it holds one."""
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
        from cryptography.hazmat.primitives.serialization import load_pem_public_key

        try:
            key = load_pem_public_key(pem.encode())
        except (ValueError, UnsupportedAlgorithm):
            return None
        return cls(key) if isinstance(key, Ed25519PublicKey) else None

    @property
    def pem(self) -> str:
        """The key as the text of a PEM file."""
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

        return self._key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

    def signed(self, message: str, signature: object) -> bool:
        """Whether `signature`, in hex, is this key's signature of `message`."""
        from cryptography.exceptions import InvalidSignature

        try:
            self._key.verify(bytes.fromhex(str(signature)), message.encode())
        except (InvalidSignature, ValueError):
            return False
        return True


class Signers:
    """The public keys that have signed one log, oldest first, each with the last record of its term."""

    def __init__(self, terms: Sequence[tuple[Public, float]]) -> None:
        self.terms = terms

    def signed(self, message: str, signature: object, seq: float = math.inf) -> bool:
        """Whether a key that was not yet retired at record `seq` signed it. By default, the newest key."""
        return any(seq <= last and key.signed(message, signature) for key, last in self.terms)


class Key:
    """A private key, with its public half as `public`."""

    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key, self.public = key, Public(key.public_key())

    def sign(self, message: str) -> str:
        """Return the signature of `message`, in hex."""
        return self._key.sign(message.encode()).hex()

    def become(self, successor: Key) -> None:
        """Turn into the key that a rotation put in force, for all who hold this one and wait to write."""
        self._key, self.public = successor._key, successor.public


def key_path(home: Path) -> Path:
    """Return the private key's path: MSTACK_SIGNING_KEY if that is set, else the home's `signing.key`."""
    named = os.environ.get("MSTACK_SIGNING_KEY")
    return user_path(named) if named else home / "signing.key"


def next_key_path(home: Path) -> Path:
    """Return the path where the private key for a rotation waits, until it replaces the one in force."""
    return Path(f"{key_path(home)}.next")


def is_home_made() -> bool:
    """Whether M-Stack makes and replaces the key's file, as it does unless MSTACK_SIGNING_KEY names one."""
    return not os.environ.get("MSTACK_SIGNING_KEY")


def load_key(path: Path, may_create: bool = False) -> Key:
    """Read a private key. Raise StoreError if it is missing or is not Ed25519.

    With `may_create`, a missing key is made if it `is_home_made`. The caller must then hold a lock.
    """
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    if may_create and is_home_made() and not path.exists():
        made, partial = Ed25519PrivateKey.generate(), path.with_suffix(".partial")
        partial.touch(mode=0o600)
        with partial.open("wb") as file:
            file.write(made.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    try:
        key = form.load_pem_private_key(read_text(path, 2**20).encode(), None)
    except InputError as error:
        raise StoreError(f"The log's signing key is needed. {error}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise StoreError(f"{path} is not an Ed25519 private key in PEM, with no password.")
    return Key(key)


def find_key(home: Path, pem: str | None) -> Key | None:
    """Return the private key whose public half is `pem`, if it is this machine's key or its next one."""
    # In this order, since a rotation may be moving the next key into place just now.
    with suppress(StoreError):
        if (waiting := load_key(next_key_path(home))).public.pem == pem:
            return waiting
    key = load_key(key_path(home))
    return key if key.public.pem == pem else None
