"""What tensor ops mean, written once in the algorithm language for every importer.

A tensor is a function from indices to an element (`values.py`). An op (`ops/`) takes such tensors
and an `Op` (`builder.py`), which has the shapes and types of its results. The importer works those
out by its own framework's rules, so nothing here knows a framework.
"""
