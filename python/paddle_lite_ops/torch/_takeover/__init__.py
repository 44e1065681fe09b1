"""How `accelerate` reaches the calls within a model's own code, and in its compiled graph."""
