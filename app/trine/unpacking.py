"""Opens users' data files, compressed or not."""

import gzip
import lzma
import zlib
from pathlib import Path

from trine.errors import InvalidInput


def format_of(path: Path) -> str:
    """The suffix in lower case, beneath any compression."""
    packed = path.suffix.lower() in (".gz", ".xz")
    return (path.with_suffix("") if packed else path).suffix.lower()


def read_bytes(path: Path) -> bytes:
    contents = path.read_bytes()
    try:
        match path.suffix.lower():
            case ".gz":
                return gzip.decompress(contents)
            case ".xz":
                return lzma.decompress(contents)
    except (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InvalidInput(f"{path.name} cannot be unpacked: {error}") from None
    return contents


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path.name} is not UTF-8 (byte {error.start}); save it so") from None
