"""The errors for segment ids that could be read in two ways."""

from collections.abc import Sequence
from dataclasses import replace

from poolnn._options.regions import SegmentRegions


def may_lack_channels(
    regions: SegmentRegions, shape: Sequence[int], ids: Sequence[int]
) -> ValueError | None:
    """The error if `x` may be one example with ids for each channel, or a batch without any."""
    if len(ids) != len(shape):
        return None
    layout = replace(regions.layout, has_batch=regions.given.has_batch)
    return layout.lacks_batch(shape, when=f", when segment_ids has {len(ids)} axes too")


def may_be_a_map(
    regions: SegmentRegions, shape: Sequence[int], ids: Sequence[int], mapped: bool
) -> ValueError | None:
    """The error if nothing names the number of pooled axes, and the ids vary along several.

    If `vmap` has `mapped` the input, its first axis may be one of them.
    """
    if regions.given.rank:
        return None
    sizes, channels_last = list(ids if mapped else ids[1:]), regions.layout.channels_last
    if len(ids) == len(shape):
        sizes = sizes[:-1] if channels_last else sizes[1:]
    elif len(ids) != len(shape) - 1:
        return None
    elif sizes and not (channels_last or mapped or sizes[0] == shape[2]):
        sizes = sizes[1:]  # It is no side of a map, so it can only be a second batch axis.
    if sum(size not in (0, 1) for size in sizes) < 2:
        return None
    hint = (
        f"{'Inside vmap, the' if mapped else 'The'} shape of x is {tuple(shape)}, and that of "
        f"segment_ids is {tuple(ids)}. Pass spatial_dims=2 for an image's map of labels, "
        "spatial_dims=3 for a volume's, or spatial_dims=1 to pool each row or sequence by itself."
    )
    rule = "be given when segment_ids varies along several axes"
    return regions.layout.check.bad_value("spatial_dims", rule, None, hint)
