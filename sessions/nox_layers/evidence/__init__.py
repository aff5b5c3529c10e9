"""Records, the verdict, and their renderings."""
