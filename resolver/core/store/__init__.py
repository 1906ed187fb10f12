"""One cluster's objects, recent past included, indexed by every key that can name them.

Sources write through `writer.Writer`, and everything else reads through `reader.Store`. The other
modules are private to this package. There is one writer, on one event loop, so nothing is locked.
"""
