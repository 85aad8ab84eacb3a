"""Draws a pipeline, data and a schedule from a seed, and checks what is built from them."""
