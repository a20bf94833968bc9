"""Global shortcuts. Each backend consumes its chords, so that the focused program does not receive them."""
