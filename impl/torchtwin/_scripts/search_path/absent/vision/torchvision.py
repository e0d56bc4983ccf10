__import__("_torchtwin_forward").forward(__name__)
