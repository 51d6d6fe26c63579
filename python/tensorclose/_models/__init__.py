"""Runs two models or two functions, and compares what they give."""
