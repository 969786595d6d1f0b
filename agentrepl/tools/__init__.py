"""What the model can call. A tool declares its effects and never decides or draws."""
