"""One file or folder per outside system. Each translates that system's errors into ours."""
