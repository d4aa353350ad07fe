"""The web server. Its event loop waits for slow peers, and threads only run Django."""
