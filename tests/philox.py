"""Philox 4x32-10 in NumPy, written from its paper, as a reference for the language's."""

import numpy as np

_WORD = 2**32 - 1


def philox(counter, key):
    """Takes four arrays of 32-bit words and two, and returns four."""
    state = [np.asarray(word, np.uint64) for word in counter]
    key = [np.asarray(word, np.uint64) for word in key]
    for _ in range(10):
        first, second = state[0] * np.uint64(0xD2511F53), state[2] * np.uint64(0xCD9E8D57)
        state = [
            second >> 32 ^ state[1] ^ key[0],
            second & _WORD,
            first >> 32 ^ state[3] ^ key[1],
            first & _WORD,
        ]
        key = [key[0] + 0x9E3779B9 & _WORD, key[1] + 0xBB67AE85 & _WORD]
    return [word.astype(np.uint32) for word in np.broadcast_arrays(*state)]


def random_bits(seed, offset, positions):
    """The words at `positions` of the stream that the integers `seed` and `offset` name."""
    groups, lanes = np.divmod(np.asarray(positions, np.uint64), np.uint64(4))
    counter = [groups & _WORD, groups >> 32, offset & _WORD, offset >> 32 & _WORD]
    return np.choose(lanes.astype(int), philox(counter, [seed & _WORD, seed >> 32 & _WORD]))
