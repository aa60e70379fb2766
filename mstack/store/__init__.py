"""What M-Stack keeps under its home folder."""
