"""Facts about IRAC and its files."""

SUBARRAY = 32
"""The side of a subarray frame, in pixels."""

SUBARRAY_CORNER = (8, 216)
"""The `(x, y)` of the subarray's first pixel on the full array."""

SWEET_SPOT = (15.12, 15.09)
"""The subarray's `(x, y)` at which staring observations in channel 2 aim."""

BAD_BITS = 32520
"""The bits of a `bimsk` file that mean a bad pixel: 3 and 8–14."""
