"""Tree models of the gain, trained on a constant star (Krick et al. 2020)."""
