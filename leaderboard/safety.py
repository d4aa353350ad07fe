"""The secret key, the permissions of secret files, and the unsafe settings of a public site."""

import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured


def stored_secret_key(path: Path) -> str:
    if not path.exists():
        # Linked into place whole, so that processes starting together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            path.hardlink_to(draft.name)
    return path.read_text()


def restrict_to_owner(*paths: Path) -> None:
    """Remove the permissions of the group and of others from those of `paths` that exist."""
    for path in paths:
        try:
            if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
                path.chmod(mode & ~0o077)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise ImproperlyConfigured(
                f"{path} holds secrets, and cannot be made private: {error.strerror}. Run the "
                "site as the user who owns it."
            ) from error


def protect_sqlite_database(path: Path) -> None:
    """Create the file if needed, as SQLite would make it and its journals world-readable."""
    with suppress(OSError):  # it exists, or SQLite will report the cause
        path.touch(mode=0o600, exist_ok=False)
    restrict_to_owner(path, Path(f"{path}-wal"), Path(f"{path}-shm"))


def refuse_unsafe(site_url: str, *, debug: bool, secret_key: str, proxies: int) -> None:
    url = urlsplit(site_url)
    faults = {
        "ETIDE_SITE_URL must be https://HOST, or passwords would travel in the clear": (
            url.scheme != "https" or not url.hostname or "*" in url.netloc or url.path != ""
        ),
        "ETIDE_DEBUG must be off, as error pages would show secrets": debug,
        "ETIDE_SECRET_KEY must be at least 50 random characters, or logins could be forged": (
            len(secret_key) < 50 or len(set(secret_key)) < 10
        ),
        "ETIDE_PROXIES must be at least 1: TLS ends at a proxy, which names each visitor": (
            proxies < 1
        ),
    }
    if found := [message for message, present in faults.items() if present]:
        raise ImproperlyConfigured(
            "This public site is not safe to start: " + "; ".join(found) + "."
        )
