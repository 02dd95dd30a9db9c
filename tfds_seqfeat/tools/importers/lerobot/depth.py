"""Gives LeRobot's depth maps in millimetres, as its own reader does."""

import math

import numpy as np

from tfds_seqfeat.tools.importers.lerobot.meta import Json

CODE_BITS = 12
MILLIMETRES_A_METRE = 1000
# What LeRobot takes where the metadata is silent. The lengths are in metres.
_DEFAULTS = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5, "use_log": True}


def camera_info(feature: Json) -> Json:
    """Older versions call it `video_info`."""
    return {**(feature.get("video_info") or {}), **(feature.get("info") or {})}


def is_depth(feature: Json) -> bool:
    info = camera_info(feature)
    return bool(info.get("is_depth_map") or info.get("video.is_depth_map"))


def millimetres_by_code(feature: Json) -> np.ndarray:
    """Gives the depth that each value in a video stands for.

    The table has whole millimetres as uint16, unless two codes would then be one or a depth would
    not fit. Then it is float32.
    """
    info = camera_info(feature)
    nearest, furthest, shift, use_log = (
        default if (given := info.get(f"video.{name}")) is None else given
        for name, default in _DEFAULTS.items()
    )
    if not (0 <= nearest < furthest < math.inf) or (use_log and nearest + shift <= 0):
        raise ValueError(
            f"depths from {nearest} to {furthest} with the shift {shift} are no quantisation. "
            f"Give those that the video was recorded with."
        )
    if use_log:
        metres = np.geomspace(nearest + shift, furthest + shift, 1 << CODE_BITS) - shift
    else:
        metres = np.linspace(nearest, furthest, 1 << CODE_BITS)
    exact = metres * MILLIMETRES_A_METRE
    whole = np.rint(exact)
    if whole[-1] <= np.iinfo(np.uint16).max and np.diff(whole).all():
        return whole.astype(np.uint16)
    return exact.astype(np.float32)
