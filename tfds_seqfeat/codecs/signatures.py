"""Tells from its first bytes what a file is, for the formats that Pillow does not read for us."""

import re

# This many bytes of a file are enough to tell its format.
START_BYTES = 64

VIDEOS = ("MP4", "Matroska", "AVI")
# For each format that is not read, what to do about it.
UNREAD = {
    "HEIC": "Convert it to JPEG or PNG",
    "OpenEXR": "Save its values as a float32 TIFF or .npy file",
    "Radiance HDR": "Save its values as a float32 TIFF or .npy file",
    "JPEG 2000": "Convert it to PNG or TIFF",
    "JPEG XL": "Convert it to PNG or TIFF",
    "Photoshop": "Export it as PNG or TIFF",
    **dict.fromkeys(
        ("MPEG", "Flash Video", "Windows Media"), "Convert it to mp4, mov, mkv, webm or avi"
    ),
}

# The first that matches counts. AVIF, HEIC and sound files share their container with MP4.
_SIGNATURES = {
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "NPY": rb"\x93NUMPY",
    "PFM": rb"P[fF]\s+\d",
    "AVIF": rb"....ftyp(....){0,6}avi[fs]",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "M4A": rb"....ftypM4[ABP] ",
    "MP4": rb"....ftyp|\0...(moov|mdat|wide|free)",
    "Matroska": rb"\x1a\x45\xdf\xa3",
    "AVI": rb"RIFF....AVI ",
    "OpenEXR": rb"\x76\x2f\x31\x01",
    "Radiance HDR": rb"#\?(RADIANCE|RGBE)",
    "JPEG 2000": rb"\0\0\0\x0cjP|\xff\x4f\xff\x51",
    "JPEG XL": rb"\0\0\0\x0cJXL |\xff\x0a",
    "Photoshop": rb"8BPS\0",
    "MPEG": rb"\0\0\x01[\xba\xb3]|(\0...)?G@[\0\x11][\x10-\x1f]",
    "Flash Video": rb"FLV\x01",
    "Windows Media": rb"\x30\x26\xb2\x75",
}
_COMPILED = {name: re.compile(pattern, re.DOTALL) for name, pattern in _SIGNATURES.items()}


def format_of(start: bytes) -> str | None:
    return next((name for name, pattern in _COMPILED.items() if pattern.match(start)), None)
