"""Makes Wine's clock tick 64 times a second, as Windows' does. Installed as `sitecustomize`.

Before it starts a cluster, Dask waits for five equal readings, which Wine's clock never gives.
"""

import time

_fine = time.time
time.time = lambda: int(64 * _fine()) / 64
