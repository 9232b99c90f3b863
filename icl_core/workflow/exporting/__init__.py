"""What leaves the program: tables, coefficients, scripts, other drives' settings and the report."""
