"""The bits that undefined memory and lanes hold."""

# Floats: a NaN, a large positive and a large negative number. The NaN has a payload that arithmetic doesn't invent,
# so an element that was never written can be told from a computed NaN.
# Integers: negative, positive and zero, since a flag only tells zero from the rest. They stay small enough that a loop
# bounded by one ends.
_BITS = {
    "f64": (0x7FF8_5A5A_5A5A_5A5A, 0x4629_3E59_39A0_8CEA, 0xC629_3E59_39A0_8CEA),
    "f32": (0x7FDA_5A5A, 0x7149_F2CA, 0xF149_F2CA),
    "f16": (0x7E5A, 0x7B53, 0xFB53),
    "bf16": (0x7FDA, 0x714A, 0xF14A),
    "f8E4M3FN": (0x7F, 0x7E, 0xFE),
    "f8E5M2": (0x7E, 0x7B, 0xFB),
    "f8E4M3FNUZ": (0x80, 0x7F, 0xFF),
    "f8E5M2FNUZ": (0x80, 0x7F, 0xFF),
    "i64": (-23131, 1_048_583, 0),
    "i32": (-23131, 1_048_583, 0),
    "i16": (-23131, 32003, 0),
    "i8": (-91, 123, 0),
    "i1": (1, 1, 0),
}
POISONS = 3  # NaN, large positive, large negative: between them they get past max, min and comparisons
HARMLESS = -1  # zeros in place of a poison


def poison_bytes(element: str, size: int, poison: int) -> bytes:
    """One element of `size` bytes, of the type that `format_of` knows by this name."""
    bits = 0 if poison == HARMLESS else _BITS.get(element, _BITS["i64"])[poison]
    return (bits % (1 << 8 * size)).to_bytes(size, "little")
