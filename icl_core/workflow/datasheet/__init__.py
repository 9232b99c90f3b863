"""The evidence for a machine model: of one machine, of a fleet, and as charts."""
