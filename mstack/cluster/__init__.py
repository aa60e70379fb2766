"""Requests on a Ray cluster. Workers run the loop and the local models, and the driver keeps all else."""
