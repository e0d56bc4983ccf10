"""The ops that are written in Python, by family. Importing a family declares its ops."""

# ruff: noqa: F401

import torchtwin._ops.activations
import torchtwin._ops.attention
import torchtwin._ops.casting
import torchtwin._ops.complex_numbers
import torchtwin._ops.convolution
import torchtwin._ops.differences
import torchtwin._ops.distances
import torchtwin._ops.dropout
import torchtwin._ops.elementwise
import torchtwin._ops.embeddings
import torchtwin._ops.histograms
import torchtwin._ops.indexing
import torchtwin._ops.inquiries
import torchtwin._ops.interop
import torchtwin._ops.margin_losses
import torchtwin._ops.matrices
import torchtwin._ops.multi_head_attention
import torchtwin._ops.normalization
import torchtwin._ops.pooling
import torchtwin._ops.probability_losses
import torchtwin._ops.products
import torchtwin._ops.rearranging
import torchtwin._ops.recurrent
import torchtwin._ops.reductions
import torchtwin._ops.regression_losses
import torchtwin._ops.resizing
import torchtwin._ops.sampling
import torchtwin._ops.scattered_reductions
import torchtwin._ops.searching
import torchtwin._ops.shapes
import torchtwin._ops.shuffles
import torchtwin._ops.sliding_blocks
import torchtwin._ops.sparse
import torchtwin._ops.special
import torchtwin._ops.stacks_and_splits
import torchtwin._ops.statistics
import torchtwin._ops.vector_norms
import torchtwin._ops.view_copies
