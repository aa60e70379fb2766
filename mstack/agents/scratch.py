"""A private copy of a log, for a simulation to write to."""

from __future__ import annotations

import tempfile
from pathlib import Path

import sqlalchemy as sql

from mstack.errors import StoreError
from mstack.store import moving
from mstack.store.backends import Sqlite
from mstack.store.keys import PUBLIC_FILE, Key, Public
from mstack.store.log import Log


class _Either(Public):
    """A public key that also accepts what an earlier key signed."""

    def __init__(self, own: Public, earlier: Public) -> None:
        super().__init__(own._key)
        self._earlier = earlier

    def signed(self, message: str, signature: object) -> bool:
        return super().signed(message, signature) or self._earlier.signed(message, signature)


class Scratch(Log):
    """A copy of a log in a temporary folder, which is deleted on `close` or with the last reference to it.

    It trusts what the real key signed, but signs with another, so none of its records can pass for real.
    """

    def __init__(self, real: Log) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        self._own_key, self._is_closed = Key(Ed25519PrivateKey.generate()), False
        try:
            self._folder = tempfile.TemporaryDirectory(
                prefix="mstack-simulation-", ignore_cleanup_errors=True
            )
        except OSError as error:
            raise StoreError(f"Cannot make a folder for the simulation: {error.strerror}.") from None
        super().__init__(Path(self._folder.name, "log.db"))
        try:
            if real.exists():
                self._own_key.public = _Either(self._own_key.public, real.public)
                self._fill(real)
            self.open()
            with self._errors():
                (self.home / PUBLIC_FILE).write_text(self._own_key.public.pem)
        except BaseException:
            self.close()
            raise

    def _fill(self, real: Log) -> None:
        if not isinstance(real.backend, Sqlite) or real.backend.is_read_only():
            moving.copy_into(real, self)
            return
        with self._errors(), real.backend.connect().connect() as db:  # far quicker than row by row
            db.exec_driver_sql("VACUUM INTO ?", (str(self.path),))

    @property
    def key(self) -> Key:
        return self._own_key

    @property
    def public(self) -> Public:
        return self._own_key.public

    def _engine(self) -> sql.Engine:
        if self._is_closed:  # else the folder would be made again, with an empty log
            raise StoreError("The simulator is closed.")
        return super()._engine()

    def close(self) -> None:
        self._is_closed = True
        self._folder.cleanup()
