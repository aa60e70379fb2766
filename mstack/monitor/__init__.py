"""M1: is the model unsure, or contradicting itself?"""
