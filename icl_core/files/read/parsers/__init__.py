"""Each kind of file to a `Log`: columns of numbers, whose meaning is not yet decided."""
