"""Where Pleura keeps its working files."""

import os
from pathlib import Path

CHECKPOINTS = "pleura-checkpoints"


def cache_folder() -> Path:
    """The cache's folder. It is private, since it holds features of patients' scans."""
    import platformdirs

    folder = Path(os.environ.get("PLEURA_CACHE_DIR") or platformdirs.user_cache_dir("pleura"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
