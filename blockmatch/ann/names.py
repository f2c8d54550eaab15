"""The registry of indexes. It imports nothing, so settings and `--help` can list the names cheaply."""

# name -> (module in this package, class)
REGISTRY = {
    "flat": ("flat", "Flat"),
    "srs12": ("srs", "Srs12"),
    "srs1": ("srs", "Srs1"),
    "srs2": ("srs", "Srs2"),
    "nsp": ("pivot_sketches", "NSimplex"),
    "ghp": ("pivot_sketches", "Hyperplanes"),
    "bp": ("pivot_sketches", "Balls"),
    "pca": ("sketches", "Pca"),
    "itq": ("sketches", "Itq"),
    "spherical": ("pivot_sketches", "Spherical"),
    "pq": ("quantizers", "Pq"),
    "opq": ("quantizers", "Opq"),
    "dpq": ("quantizers", "Dpq"),
    "dopq": ("quantizers", "Dopq"),
    "ivf": ("inverted", "Ivf"),
    "h2r2": ("inverted", "H2r2"),
    "mtree": ("trees", "MTree"),
    "pmtree": ("trees", "PmTree"),
}
INDEX_NAMES = tuple(REGISTRY)
METRICS = ("l2", "sad", "fractional", "median", "dtw")
