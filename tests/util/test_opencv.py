import cv2

from blockmatch.util.opencv import serial_opencv


def test_the_last_caller_out_restores_the_threads():
    usual = cv2.getNumThreads()
    cv2.setNumThreads(3)
    first, second = serial_opencv(), serial_opencv()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert cv2.getNumThreads() == 1
    assert cv2.getNumThreads() == 3
    cv2.setNumThreads(usual)
