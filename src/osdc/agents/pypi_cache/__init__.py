"""The agents that trade with the wheel bucket."""
