"""Opening of paths, pipes and file objects, whose format is identified by its signature."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from probsvm.data.cells import format_items


class FileFormat(Enum):
    """A file format, and a regex for its first bytes. Standard input has no suffix to go by."""

    GZIP = rb"\x1f\x8b"
    BZIP2 = rb"BZh\d1AY&SY"
    XZ = rb"\xfd7zXZ"
    ZIP = rb"PK\x03\x04"
    PARQUET = rb"PAR1\x15"
    XLS = rb"\xd0\xcf\x11\xe0"
    ARFF = rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%.*)*+@relation\s"
    TEXT = rb""
    XLSX = rb"(?!)"  # A ZIP archive that contains a workbook.


_DECOMPRESSORS: dict[FileFormat, Any] = {
    FileFormat.GZIP: gzip.open,
    FileFormat.BZIP2: bz2.open,
    FileFormat.XZ: lzma.open,
}
_UNSUPPORTED_FORMATS = {
    FileFormat.XLS: "xls and encrypted workbooks are not supported. Save it as xlsx or CSV.",
    FileFormat.ARFF: "the ARFF format is not supported. Save the data as CSV, or load it with "
    "scipy.io.arff.loadarff.",
}
# zipfile raises RuntimeError for an encrypted member, and XML parsers raise SyntaxError.
_READ_ERRORS = (ValueError, LookupError, OSError, EOFError, RuntimeError, SyntaxError)
_DECOMPRESSION_ERRORS = (BadZipFile, lzma.LZMAError, zlib.error)


class Source(NamedTuple):
    """Input that can be opened repeatedly: a regular file, or the content of a stream."""

    name: str
    content: Path | bytes
    encoding: str


type PathOrFile = str | Path | IO[Any] | Source


def load_source(path: PathOrFile, encoding: str) -> Source:
    """Return a `Source`. A pipe, a file object or standard input ("-") is read into memory."""
    if isinstance(path, Source):
        return path
    if path == "-":
        return Source("standard input", sys.stdin.buffer.read(), encoding)
    if hasattr(path, "read"):
        name, content = str(getattr(path, "name", type(path).__name__)), path.read()
        if isinstance(content, str):
            content, encoding = content.encode(), "utf-8-sig"
        return Source(name, content, encoding)
    path = Path(path)
    if path.is_fifo():
        return Source(str(path), path.read_bytes(), encoding)
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file or a pipe.")
    return Source(str(path), path, encoding)


@contextmanager
def open_source(source: Source) -> Iterator[tuple[FileFormat, Any]]:
    """Yield the format and a seekable file, decompressed, and decoded if the format is TEXT.

    The message of any error in the block is prefixed with `source.name`.
    """
    name, content, encoding = source
    with ExitStack() as stack:
        file: Any = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
        stack.enter_context(file)
        try:
            if decompress := _DECOMPRESSORS.get(_identify_format(file)):
                file = stack.enter_context(decompress(file))
            file_format = _identify_format(file)
            if file_format is FileFormat.ZIP and not _is_workbook(file):
                file = stack.enter_context(_open_only_member(ZipFile(file)))
                file_format = _identify_format(file)
            if file_format is FileFormat.ZIP and _is_workbook(file):
                file_format = FileFormat.XLSX
            if file_format in _UNSUPPORTED_FORMATS:
                raise ValueError(_UNSUPPORTED_FORMATS[file_format])
            if file_format not in (FileFormat.XLSX, FileFormat.PARQUET):
                file_format = FileFormat.TEXT
                file = stack.enter_context(io.TextIOWrapper(file, encoding))
            yield file_format, file
        except UnicodeError:
            raise ValueError(
                f"{name} is not {encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, or "
                "pass --encoding (cp1252 and utf-16 are common on Windows)."
            ) from None
        except _DECOMPRESSION_ERRORS as error:
            raise ValueError(f"{name}: the compressed data are damaged ({error}).") from None
        except _READ_ERRORS as error:
            raise ValueError(f"{name}: {error}") from None


def _identify_format(file: IO[bytes]) -> FileFormat:
    file.seek(0)
    prefix = file.read(2**16)
    file.seek(0)
    return next(member for member in FileFormat if re.match(member.value, prefix))


def _is_workbook(file: IO[bytes]) -> bool:
    return "xl/workbook.xml" in ZipFile(file).namelist()


def _open_only_member(archive: ZipFile) -> IO[bytes]:
    # macOS stores file attributes as additional members.
    names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
    if len(names) != 1:
        raise ValueError(
            f"a ZIP archive must be an xlsx workbook or contain one file, but this one contains "
            f"{len(names)} ({format_items(names, 4)}). Extract the table, or save it as CSV."
        )
    return archive.open(names[0])
