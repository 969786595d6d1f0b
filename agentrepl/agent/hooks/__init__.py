"""The hooks package."""
