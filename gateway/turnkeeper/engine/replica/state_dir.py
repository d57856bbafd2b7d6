"""A replica's own folder. Its lock is how a restart knows that the old process is dead."""

import json
import secrets
import socket
from pathlib import Path
from tempfile import NamedTemporaryFile

from filelock import FileLock, Timeout

# A killed process can take a moment to die and drop the lock.
_LOCK_PATIENCE = 2


def kept_secret(path: Path) -> str:
    """A random secret that is made once, readable by its owner alone."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Renamed into place, so that a kill cannot leave an empty secret behind.
        with NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(secrets.token_urlsafe(24))
        Path(draft.name).replace(path)
    return path.read_text().strip()


class StateDirBusy(Exception):
    pass


class StateDir:
    """Every method touches the disk, so call them off the event loop."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock_path = path / "replica.lock"
        self._record_path = path / "replica.json"
        self._lock = FileLock(self._lock_path, thread_local=False)

    def acquire(self) -> None:
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=_LOCK_PATIENCE)
        except Timeout:
            raise StateDirBusy(
                f"another gateway is running on {self._path}; stop it, or give this one its own"
                " state_dir"
            ) from None

    def release(self) -> None:
        self._lock.release()

    def recorded_replica(self) -> str | None:
        """The replica that held this very lock before. A copy of the folder proves nothing."""
        try:
            record = json.loads(self._record_path.read_bytes())
            lock = self._lock_identity()
        except (OSError, ValueError):
            return None
        if not isinstance(record, dict) or record.get("lock") != lock:
            return None
        return str(record.get("replica"))

    def record(self, replica: str) -> None:
        self._record_path.write_text(
            json.dumps({"replica": replica, "lock": self._lock_identity()})
        )

    def _lock_identity(self) -> dict[str, object]:
        return {"host": socket.gethostname(), "inode": self._lock_path.stat().st_ino}
