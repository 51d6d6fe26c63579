"""Finds the partner of each leaf where two values differ in names or nesting. It never gives a verdict."""
