"""Pure rules of dreams and reflection."""
