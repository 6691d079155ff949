"""Back ends that run a traced rule. They know printing and memory, and no optimizer by name."""
