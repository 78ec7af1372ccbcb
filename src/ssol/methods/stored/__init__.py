"""What only earlier releases made: their networks, their weights' names and their checkpoints."""
