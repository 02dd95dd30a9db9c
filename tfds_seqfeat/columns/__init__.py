"""From a field's stored values, for many examples at once, to `Padded`.

Functions here take `xp`, which is the module `ops_np` or `ops_tf`, so each is written once.
"""
