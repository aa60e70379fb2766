"""The steps of a calibration that touch files, models or people."""
