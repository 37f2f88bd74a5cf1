"""Records a PyTorch module as a graph for src/imported. The library has a copy, so it stands alone."""
