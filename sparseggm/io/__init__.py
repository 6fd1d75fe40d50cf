"""Files: other tools' formats, our own, and the tables of the command line."""
