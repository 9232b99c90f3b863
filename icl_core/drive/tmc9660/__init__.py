"""All that knows a parameter's number: the link, read-back, units, flags and RAMDebug."""
