"""Estimates from a solved model: averages, histograms, time correlations, transition matrices."""
