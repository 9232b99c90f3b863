"""The steps that the app, the CLI and the Python API share."""
