"""What is beneath the transcript in every layout: the rule, the prompt and the status line."""
