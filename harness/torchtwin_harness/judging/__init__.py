"""Do two answers agree, and whose fault is it if not?"""
