"""The objects and rules of ARC, GitHub's Actions Runner Controller."""
