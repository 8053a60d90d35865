"""The two towers, and pools of environments for an agent to play."""
