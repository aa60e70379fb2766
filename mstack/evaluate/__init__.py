"""M2: is the answer supported, and does it answer the question?"""
