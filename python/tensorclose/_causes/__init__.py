"""Why two arrays differ.

A cause is one function. It guesses from the metrics or a few values, and then confirms on the whole
tensor: a false explanation is worse than none.
"""
