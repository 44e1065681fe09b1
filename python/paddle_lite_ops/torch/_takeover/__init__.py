"""How `accelerate` reaches the calls within a model's own code, outside torch.compile."""
