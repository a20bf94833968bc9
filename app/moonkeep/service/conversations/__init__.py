"""Agent conversations and the memories that each has received."""
