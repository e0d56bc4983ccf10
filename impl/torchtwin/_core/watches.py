"""Weak references of the library's own."""

import weakref


class Watch(weakref.ref):
    """Its holder asks only whether the object lives, so `swap_tensors` may give a tensor that has one new contents."""

    __slots__ = ()
