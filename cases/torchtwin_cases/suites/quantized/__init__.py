"""Quantized tensors, packed products and dynamically quantized layers."""
