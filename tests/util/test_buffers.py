import numpy as np

from blockmatch.util.buffers import aligned_empty

LARGE = 2**22 + 3


def test_a_buffer_is_recycled_only_once_every_view_is_gone():
    view = aligned_empty(LARGE, np.int16)[:10].reshape(2, 5)
    address = view.ctypes.data
    other = aligned_empty(LARGE, np.int16)
    assert address % 64 == 0
    assert other.ctypes.data != address
    del view
    assert aligned_empty(LARGE, np.int16).ctypes.data == address
