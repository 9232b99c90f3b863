"""One motor on the chip: its readings and setpoints, switching it on and off, and the alarms in between."""
