"""The use cases and their RPC handlers. Every change to the store goes through one of them."""
