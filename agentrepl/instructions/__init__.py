"""What the user and the project have written for the model: guides, commands and skills."""
