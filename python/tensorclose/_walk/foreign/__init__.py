"""How two objects of another library are opened. Each such row of the table of containers has a file here."""
