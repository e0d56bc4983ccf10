"""How is a program run on a library?"""
