"""The markdown package."""
