"""`bm.load`: a motion file that can also replay its clip."""

import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

from blockmatch.errors import InputError, LimitError
from blockmatch.io.clip import Reading, Source
from blockmatch.io.read.reader import cause_of
from blockmatch.io.write.safe_write import PathLike
from blockmatch.stream.motion_file import MotionFile
from blockmatch.stream.replay import Replay
from blockmatch.stream.run import Run
from blockmatch.stream.step import Step

# What zipfile, zlib and NumPy's header parser raise on bytes that are not what they claim to be.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError,
    EOFError, ValueError, TypeError, OverflowError, RuntimeError,
)  # fmt: skip


class SavedMotion(MotionFile):
    def steps(self, source: Source, **reading: Unpack[Reading]) -> Iterator[Step]:
        """Yield what `predict` yielded, from the clip that the vectors came from and without searching."""
        replay = Replay(self, reading)
        return Run(source, replay, replay.reading).steps()


def load(path: PathLike) -> SavedMotion:
    """Open a `.npz` that `export` wrote. All of it is checked first, and pickles are never loaded.

    The result is a sequence of `MotionField`. The file's arrays are its attributes, with a row per field:
    `vectors` is (N, rows, cols, 2), in pixels.

    Example:
        >>> bm.load(bm.export("samples/sample.mp4", "three.npz", frames="0:3")[0]).vectors.shape
        (2, 23, 40, 2)
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a .npz file, not {type(path).__name__}")
    try:
        with zipfile.ZipFile(os.fspath(path)) as archive:
            return SavedMotion(Path(path), archive)
    except LimitError as error:
        raise LimitError(f"{path}: {error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({cause_of(error)})") from error
    except _DAMAGE as error:
        if (suffix := Path(path).suffix.lower()) in (".csv", ".npy", ".flo", ".png"):
            raise InputError(
                f"{path}: a {suffix} file cannot be read back as motion; export to a .npz file instead"
            ) from error
        raise InputError(f"{path}: is damaged, or is not a motion file ({cause_of(error)})") from error
