"""Where charts and images come from, and the image that the agents share."""
