"""The ops that are written in Python, by family. Importing a family declares its ops."""

# ruff: noqa: F401

import torchtwin._ops.casting
import torchtwin._ops.interop
