"""Quantized tensors, and the packed weights of quantized layers. `ao` has the layers."""
