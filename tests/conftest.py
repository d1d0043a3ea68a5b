"""Settings that NumPy and Matplotlib read on import, and that worker processes inherit."""

import os

os.environ["MPLBACKEND"] = "agg"
# The tests are spread over the cores by file, so BLAS threads would only contend.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
