"""Reading text: documents, sentences, claims, retrieval, and the small models that compare them."""
