"""What the prompt has beyond its text: chips, menus, history, vi mode and a kept draft."""
