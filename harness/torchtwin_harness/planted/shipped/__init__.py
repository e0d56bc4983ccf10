"""Faults that ports and back ends have shipped, each planted under the conditions of its public report.

They come in sets of 30, and a set measures the generators only until they have been mended for it. Where a report gives
a failing size and no threshold, the fault starts at about that size. docs/judging.md has the method.
"""

SETS = (
    "first",
    "second",
    "third",
    "fourth",
    "fifth",
    "sixth",
    "seventh",
    "eighth",
    "ninth",
    "tenth",
    "eleventh",
    "twelfth",
)
#: The set whose first-try rate the docs give.
MEASURED = "twelfth"
