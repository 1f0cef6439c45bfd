"""Fetching a file, which appears only once it is whole and verified."""

import hashlib
import sys
import time
import uuid
from pathlib import Path
from typing import IO, Any

_TIMEOUT_SECONDS = 60


def digest(path: Any, algorithm: str) -> str:
    """The file's digest in hexadecimal."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def _copy(response: Any, file: IO[bytes], name: str, progress: bool) -> None:
    total, done, due = int(response.headers.get("Content-Length") or 0), 0, 0.0
    while True:
        done += (size := file.write(response.read(1 << 16)))
        if progress and (not size or time.monotonic() >= due):
            due = time.monotonic() + (0.1 if sys.stderr.isatty() else 10)
            share = f" of {total / 1e6:.1f} MB ({done / total:.0%})" if total else " MB"
            print(f"\r{name}: {done / 1e6:.1f}{share}", end="" if size else "\n", file=sys.stderr, flush=True)
        if not size:
            break
    if done < total:
        raise ConnectionError(f"the connection closed after {done} of {total} bytes")


def download(
    url: str, path: Path, algorithm: str, expected: str | None, progress: bool = True, redirects: int = 10
) -> None:
    """Fetch `url` to `path`. Its digest must start with `expected`, if that is given."""
    from http.client import HTTPException
    from urllib import request

    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
    opener = request.build_opener(type("Redirects", (request.HTTPRedirectHandler,), {"max_redirections": redirects}))
    opener.addheaders = [("User-Agent", "rushlight")]
    try:
        with opener.open(url, timeout=_TIMEOUT_SECONDS) as response, partial.open("wb") as file:
            _copy(response, file, path.name, progress)
        if expected is not None and not (found := digest(partial, algorithm)).startswith(expected):
            raise RuntimeError(
                f"the file at {url} has {algorithm.upper()} {found}, not {expected}: "
                "it is damaged, or has been replaced"
            )
        partial.replace(path)
    except HTTPException as error:
        raise ConnectionError(f"the reply from {url} was cut short or malformed: {error!r}") from error
    finally:
        partial.unlink(missing_ok=True)
