"""The server side of the socket API: the service process, JSON-RPC dispatch and the store lock."""
