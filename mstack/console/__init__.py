"""`mstack console`: a web app for labelling answers, reading the log and activating certificates."""
