"""From a graph of jobs to stored products."""
