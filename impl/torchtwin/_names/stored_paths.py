"""The private modules that stored pickles name, and that have since moved.

What a pickle takes from them is a public name of the package, so the package itself answers for each.
"""

import sys

_MOVED = "_accelerators _devices _dtypes _eager _override_levels _settings _storage_classes func._vmap"

sys.modules.update({f"torchtwin.{name}": sys.modules["torchtwin"] for name in _MOVED.split()})
