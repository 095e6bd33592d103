"""Other tools' exports. Each reader gives our own JSON for a row in its format, and None for any other row."""
