"""What is assumed of a drive until a capture or the check says otherwise."""

CHIP_FILTER_DELAY_S = 3.8e-3  # of the TMC9660's default velocity filter
TYPICAL_CURRENT_LAG_S = 0.9e-3  # from a feedforward write to the current
