"""Named files in a folder or a bucket. A reader sees a whole file or none."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


class Files:
    def __init__(self, root: str) -> None:
        self._root = Path(root)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def reading(self, name: str) -> BinaryIO:
        """Raises FileNotFoundError where there is no such file."""
        return (self._root / name).open("rb")

    def exists(self, name: str) -> bool:
        return (self._root / name).exists()

    def names(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self._root / folder).glob("[!.]*"))

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)
