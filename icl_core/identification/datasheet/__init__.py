"""What an engineer can check of a machine model: intervals, the fit on the data, and what differs between units."""

TOLERANCE = 0.05  # by which a unit may differ from a golden one
