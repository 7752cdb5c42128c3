"""Measure eclipse depths in Spitzer IRAC time series."""
