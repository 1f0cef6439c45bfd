"""Published weights, fetched once and kept in the folder where PyTorch keeps them."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from rushlight import serialization
from rushlight._download import download

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([0-9a-f]+)\.")

_chosen_dir: str | None = None


def get_dir() -> str:
    """The folder given to `set_dir`, or else `hub` in `TORCH_HOME`, which is `~/.cache/torch` by default."""
    home = os.environ.get("TORCH_HOME") or os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
    return _chosen_dir or os.path.join(os.path.expanduser(home), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Keep downloads under this folder."""
    global _chosen_dir
    _chosen_dir = os.path.expanduser(d)


def download_url_to_file(url: str, dst: str, hash_prefix: str | None = None, progress: bool = True) -> None:
    """Fetch `url` to `dst`. The file's SHA-256 must start with `hash_prefix`, if that is given."""
    download(url, Path(dst).expanduser(), "sha256", hash_prefix, progress)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """`load` the file at `url`, fetching it unless it is in `model_dir`, by default `checkpoints` in `get_dir()`.

    With `check_hash`, a name such as `net-1a2b3c4d.pth` gives the start of the file's SHA-256.
    """
    folder = Path(model_dir or Path(get_dir(), "checkpoints")).expanduser()
    path = folder / (file_name or Path(urlparse(url).path).name)
    if not path.exists():
        stated = HASH_REGEX.search(path.name) if check_hash else None
        try:
            download(url, path, "sha256", stated[1] if stated else None, progress)
        except OSError as error:
            error.add_note(f"Could not fetch {url}. You can put the file at {path} yourself.")
            raise
    return serialization.load(path, map_location=map_location, weights_only=weights_only)
