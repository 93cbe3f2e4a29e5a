"""What a plan costs: its work, the lifetimes of its buffers, and its price."""
