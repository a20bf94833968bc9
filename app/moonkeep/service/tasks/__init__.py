"""Running background tasks in an agent."""
