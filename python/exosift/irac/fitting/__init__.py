"""The light-curve fit.

`frames` picks the usable frames, and `bins` groups them. Each of `corrections` and `smoothers`
turns them into a short binned series with a known covariance. `search` finds the events in it,
`average` weighs every correction, baseline and noise model by its evidence, and `solve` puts those
steps in order. `result` presents the posterior through `quantities`, `alternatives` and `curve`.
"""
