"""A binary heap in two arrays, for kernels. The entry with the least key is at place 0."""

from .._arrays import Floats, Integers
from ..core.jit import inlined


@inlined
def push(keys: Floats, heap: Integers, size: int, key: float, item: int) -> int:
    """Returns the new size."""
    place = size
    while place and keys[(place - 1) // 2] > key:
        above = (place - 1) // 2
        keys[place], heap[place], place = keys[above], heap[above], above
    keys[place], heap[place] = key, item
    return size + 1


@inlined
def pop(keys: Floats, heap: Integers, size: int) -> int:
    """Remove the entry at place 0, and return the new size."""
    place, last = 0, size - 1
    while 2 * place + 1 < last:
        child = 2 * place + 1 + (keys[2 * place + 2] < keys[2 * place + 1])
        if keys[child] >= keys[last]:
            break
        keys[place], heap[place], place = keys[child], heap[child], child
    keys[place], heap[place] = keys[last], heap[last]
    return last
