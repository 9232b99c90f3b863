"""Import, export, the project file and the report."""
