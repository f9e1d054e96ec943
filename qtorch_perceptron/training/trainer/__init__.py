"""What the module needs to know of a Lightning ``Trainer``, and to tell it."""
