"""Two models, compared submodule by submodule. `passes.py` has the order of work."""
