"""The `modules` suite: layers, the module system, `nn.init` and `nn.utils`."""
