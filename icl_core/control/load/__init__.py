"""A load behind a spring: where it goes, how to make it follow, and how not to excite it."""
