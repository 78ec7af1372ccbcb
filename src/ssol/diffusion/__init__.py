"""The mathematics, on tensors: noise levels, preconditioning, the operator, losses and samplers."""
