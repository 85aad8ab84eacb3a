"""Ordinary PyTorch programs that the autoscheduler was not developed on.

programs.py times them on a GPU, and floors.py ranks their kernels without one.
"""

CASES_HELP = "cliffs, architectures, irregular, twins, one of their programs, a seed, or FIRST:END"
