"""Connects coding agents to the service. `registry` explains how to add an agent."""
