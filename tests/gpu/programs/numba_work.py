"""Runs the numba example. Some releases of numba-cuda need a name that NumPy has dropped."""

import runpy
from pathlib import Path

import numpy

numpy.row_stack = getattr(numpy, "row_stack", numpy.vstack)
runpy.run_path(str(Path(__file__).parents[3] / "examples/heat.py"), run_name="__main__")
