"""Text encodings: which can be cut into records as bytes, and what to say when one is wrong."""

import codecs
from collections.abc import Iterable, Iterator
from functools import cache

from aiomr.protocol.errors import UsageError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ALL_MARKS = (codecs.BOM_UTF8, *_MARKS)


@cache
def is_bytewise(encoding: str) -> bool:
    """Whether ASCII is itself, and no character's bytes turn up inside another's."""
    if encoding == "utf-8":
        return True
    try:
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        characters = [decoder.decode(bytes([byte])) for byte in range(256)]
    except UnicodeError:
        return False
    return all(characters) and characters[:128] == list(map(chr, range(128)))


def mark_bytes(head: bytes, path: str, encoding: str, errors: str) -> int:
    """The length of the byte order mark that starts a file in a bytewise encoding."""
    if not head.startswith(_ALL_MARKS):
        return 0
    marked = next((name for mark, name in _MARKS.items() if head.startswith(mark)), "utf-8")
    if marked == encoding:
        return len(codecs.BOM_UTF8)
    if encoding == "utf-8" and errors != "surrogateescape":
        raise UsageError(f'{path}, line 1: the file is {marked}, not utf-8; pass encoding="{marked}"')
    return 0


def transcoded(chunks: Iterable[bytes], path: str, encoding: str, errors: str) -> Iterator[bytes]:
    """The same text in UTF-8, where lone surrogates pass."""
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    line = 1
    try:
        for chunk in chunks:
            text = decoder.decode(chunk)
            line += text.count("\n")
            yield text.encode("utf-8", "surrogatepass")
        yield decoder.decode(b"", True).encode("utf-8", "surrogatepass")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        raise UsageError(f"{path}, line {line}: {undecodable(error, encoding)}") from None


def undecodable(error: UnicodeError, encoding: str, lenient: bool = False) -> str:
    """`lenient` says that the reader takes `errors=`."""
    cause = f"byte 0x{error.object[error.start]:02x}" if isinstance(error, UnicodeDecodeError) else error
    example = "cp1252" if encoding == "utf-8" else "utf-8"
    advice = f'pass the file\'s own encoding, such as encoding="{example}"'
    return f"the text is not {encoding} ({cause}); {advice}" + (', or errors="replace"' if lenient else "")
