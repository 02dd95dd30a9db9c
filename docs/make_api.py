"""Writes api.md from the docstrings of the public names. Run it after you change one of those."""

import inspect
import pathlib
import re
import textwrap

import tfds_seqfeat as sf
from tfds_seqfeat.engines.grain.resumable import ResumableDataset

PAGE = pathlib.Path(__file__).with_name("api.md")
GROUPS = {
    "Connectors": "Image Mask Sequence Video Tensor Points",
    "Readers": "load load_numpy Source explain largest_batch padded_batch rebatch",
    "Batches": "Batching Packing Padded Ragged Patches",
    "Steps": "Map Filter Encoded Clip Spread Windows Views Mosaic "
    "Resize ScaleJitter RandomResizedCrop "
    "RandomCrop CenterCrop FixedCrop RandomSizeCrop RandomIoUCrop Pad RandomZoomOut RandomFlip "
    "RandomVerticalFlip RandomRotation RandomAffine SanitizeBoxes ConvertBoxes GeometricStep "
    "ColorJitter RandomPhotometricDistort RandomGrayscale RandomChannelPermutation Normalize "
    "ColorStep Pixels RandomApply RandomChoice",
    "Tools": "write SequenceFolder convert inspect show statistics",
}
METHODS = {
    "Padded": ["mask", "pixel_mask", "unpad", "take", "from_list", "to"],
    "GeometricStep": ["matrix", "new_size"],
    "ColorStep": ["matrix"],
    "Ragged": ["row_ids", "pixel_mask", "unpad", "to"],
    "Patches": ["unpack", "to"],
}
# Users meet these but never make them.
RESULTS = ("Encoded", "Ragged", "Patches")


def page():
    lines = [
        "# API reference",
        "",
        "Every name belongs to `import tfds_seqfeat as sf`. This page is made from the docstrings,",
        "and `help(sf.NAME)` adds an example to each.",
        "",
    ]
    for title, names in GROUPS.items():
        lines.append(f"- {title}: " + ", ".join(f"[{n}](#{n.lower()})" for n in names.split()))
    for title, names in GROUPS.items():
        lines += ["", f"## {title}"]
        for name in names.split():
            member = getattr(sf, name)
            lines += ["", f"### {name}", *entry(f"sf.{name}", member, name not in RESULTS)]
            if name == "load_numpy":
                lines += [
                    "",
                    "### to_torch",
                    *entry("dataset.to_torch", ResumableDataset.to_torch, True),
                ]
            for method in METHODS.get(name, []):
                lines += entry(f"{name}.{method}", getattr(member, method), True)
    return "\n".join(lines) + "\n"


def entry(name, member, is_called):
    lines = ["", f"`{name}{signature(member)}`"] if is_called else []
    for paragraph in inspect.getdoc(member).split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        if heading in ("Args:", "Attributes:"):
            rows = re.findall(r"^(\S+): (.*(?:\n .*)*)", textwrap.dedent(body), re.MULTILINE)
            kind = "argument" if heading == "Args:" else "attribute"
            lines += ["", f"| {kind} | meaning |", "|---|---|"]
            lines += [f"| `{key}` | {' '.join(text.split())} |" for key, text in rows]
        elif heading == "Returns:":
            lines += ["", "**Returns.** " + " ".join(body.split())]
        elif not heading.startswith(">>>"):
            lines += ["", paragraph]
    return lines


def signature(member):
    function = member.__init__ if member is sf.SequenceFolder else member
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", str(inspect.Signature(parameters)))


if __name__ == "__main__":
    PAGE.write_text(page())
