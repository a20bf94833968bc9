"""The desktop user interface: the tray icon, anchor, cards and panel. It is a client of the socket API."""
