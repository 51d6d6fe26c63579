"""A comparison as a value, and its forms for people: notes, text, JSON and HTML."""
