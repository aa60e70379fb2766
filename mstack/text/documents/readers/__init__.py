"""A reader for each kind of file. Each turns bytes into blocks, and imports its library on first use."""
