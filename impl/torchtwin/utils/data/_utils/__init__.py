"""The parts of the loader, under the path at which PyTorch users import `collate`."""

import atexit

#: For other packages' loaders, which leave their workers alone once Python is ending.
python_exit_status = False
atexit.register(globals().update, python_exit_status=True)
