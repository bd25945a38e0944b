"""jaxcv beside its peers. Run `pytest benchmarks`."""

import os

os.environ["JAXCV_CACHE"] = "off"  # so that a first call includes compiling
