"""The encoding of a text file that a spreadsheet or a logger saved."""

from bearingbench.protocols.errors import UserError

ENCODINGS = ["ascii", "utf_8", "utf_16", "gb18030", "cp1252"]


def encoding_of(content: bytes) -> str:
    from charset_normalizer import from_bytes

    if best := from_bytes(content, cp_isolation=ENCODINGS, threshold=1).best():
        return best.encoding
    raise UserError("It is not text in a known encoding. Save it as CSV UTF-8.")
