"""M4: what labelled outcomes say."""
