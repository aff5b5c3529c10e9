"""From a request to jobs and their gates. Plain data in, plain data out."""
