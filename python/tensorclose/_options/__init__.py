"""The options of a call, and the criteria that they give each leaf."""
