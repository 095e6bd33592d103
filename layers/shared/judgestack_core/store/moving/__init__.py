"""Getting data out and in: the feed of verdicts, and a workspace as a whole."""
