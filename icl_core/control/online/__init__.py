"""The machine model one tick at a time, for moves that nobody knows in advance.

`kernel` and `shaping` are written in the subset of Python that `files.export.c_source` translates, so the exported C
and `AxisFilter` have one source.
"""
