"""What PyTorch's autograd knows and a functional graph does not say: where a gradient stops, an
autograd.Function's own backward, and what a checkpoint recomputes.

Importers bring the forward graph only, and `tw.gradient` derives the backward. So these facts are
written into the graph while it is traced, and become the language's rules for gradients.
"""
