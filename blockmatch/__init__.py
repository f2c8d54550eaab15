"""Video block matching: SRS-12, exact search and the classic searches, scored by PSNR."""

import lazy_loader

# `__init__.pyi` lists the names. Each loads on first use: numba alone takes longer than `--help` may.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
