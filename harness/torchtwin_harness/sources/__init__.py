"""Where do cases come from?"""
