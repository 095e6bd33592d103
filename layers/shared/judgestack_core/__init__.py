VERSION = "0.1.0"
FORMAT = 2
"""The version of the stored format that this release writes, and the newest that it reads."""
