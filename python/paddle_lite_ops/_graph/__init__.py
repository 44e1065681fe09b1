"""Programs: building, saving and rewriting them."""
