"""Clips of known motion. Speeds are in frame widths per second, and the camera's as `scan` signs them."""

import cmath

import cv2
import numpy as np


def ground(seed=0, side=768):
    """Texture at every scale."""
    noise = np.random.default_rng(seed).normal(size=(side, side))
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 0.01
    picture = np.fft.irfft2(np.fft.rfft2(noise) / frequency**1.5)
    return (128 + 45 * picture / picture.std()).clip(0, 255).astype(np.uint8)


def filmed(pan=0.0, tilt=0.0, zoom=0.0, roll=0.0, shake=0.0, subject=0.0, count=40, seed=0, plain=False):
    """320x180 at 25 frames a second. `zoom` is a logarithm and `roll` in radians, both per second.

    `shake` is the deviation of the camera's place in pixels. The subject is 64 pixels square.
    """
    picture, rng, frames = ground(seed), np.random.default_rng(seed), []
    for time in np.arange(count) / 25:
        gain = cmath.exp(complex(-zoom, roll) * time)
        offset = 384 + 384j + complex(pan, -tilt) * 320 * time - gain * (159.5 + 89.5j)
        offset += complex(*rng.normal(0, shake, 2))
        matrix = np.array([[gain.real, -gain.imag, offset.real], [gain.imag, gain.real, offset.imag]])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        frame = cv2.warpAffine(picture, matrix, (320, 180), flags=flags, borderMode=cv2.BORDER_WRAP)
        if plain:
            frame[:] = 90
        if subject:
            left = round(20 + subject * 320 * time)
            frame[60:124, left : left + 64] = picture[:64, :64].T
        frames.append(frame)
    return np.stack(frames)
