"""The questions package."""
