"""The socket API as its clients see it: the address, the request and event types, and a blocking client."""
