"""What an engineer can check of a machine model: intervals, the fit on the data, and what differs between units."""
