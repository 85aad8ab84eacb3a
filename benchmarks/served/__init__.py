"""The cases of serving.py: what serving a language model is made of."""
