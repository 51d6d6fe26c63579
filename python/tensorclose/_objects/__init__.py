"""What other libraries' objects hold: their values, and their labels or units. None of those is imported."""
