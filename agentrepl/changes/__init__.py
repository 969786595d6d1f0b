"""What each call changed on disk, and taking it back."""
