"""What the families of ops share. `registry`, `signatures` and `introspection` belong here too, and stand one level
up because the manual and stored pickles name them there.
"""
