"""From a suite file to a checked graph of jobs."""
