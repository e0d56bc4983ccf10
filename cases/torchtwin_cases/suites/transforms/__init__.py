"""Forward mode, vmap and the meta device: on each op, and on generated compositions."""
