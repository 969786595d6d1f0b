"""What the user is asked, and what follows from each reply, in any layout."""
