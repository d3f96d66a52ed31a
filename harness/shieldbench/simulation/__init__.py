"""A policy, a filter and a plant, stepped together."""
