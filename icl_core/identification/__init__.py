"""From captures to a machine model: preparation, the fits, validation and coverage."""
