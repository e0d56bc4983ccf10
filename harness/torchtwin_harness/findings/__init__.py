"""What is a maintainer shown?"""
